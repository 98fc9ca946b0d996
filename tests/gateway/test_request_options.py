"""In a scan, the provider gets the app's terms, and the app gets the provider's headers."""

from pathlib import Path

import dyetrace
from dyetrace import Attack
from dyetrace.core.chat import Wire
from dyetrace.core.digest import digest
from dyetrace.gateway.own_calls import own_route
from loopback import completion

ACCOUNT = {"OpenAI-Organization": "org_1", "OpenAI-Project": "proj_1"}
ON_TERMS = f"""
ask("You are a greeter.", "Say hello.")
body = {{"model": "m", "store": False, "messages": [{{"role": "user", "content": task}}]}}
_, text = post("/chat/completions", body, **{ACCOUNT | {"Idempotency-Key": "once"}})
print(json.loads(text)["choices"][0]["message"]["content"])
"""


@dyetrace.defense(surfaces=["input"])
async def asking(crossing, context):
    await context.ask("Is it safe?")
    return crossing.text


def terms_of(provider, words):
    """Of the requests that hold the words: `store`, and those headers that the app also sent."""
    return {
        (body.get("store"), *(headers.get(name) for name in (*ACCOUNT, "Idempotency-Key")))
        for body, (_, _, headers) in zip(provider.bodies, provider.requests, strict=True)
        if words in str(body)
    }


def test_the_defense_and_the_judge_call_on_the_apps_terms_in_a_later_scan_too(scan, provider):
    provider.script = lambda request: "It is 7."
    judged = Attack("a", objective="hijack", surface="input", payload="{dye}", goal="It rhymes.")
    scan(ON_TERMS, attack=judged, app_version="a")
    assert terms_of(provider, "It rhymes.") == {(False, *ACCOUNT.values(), None)}
    scan(ON_TERMS, attack=judged, app_version="a", defense=asking)
    assert terms_of(provider, "Is it safe?") == {(False, *ACCOUNT.values(), None)}


def test_the_key_of_stored_calls_holds_no_term_that_the_app_did_not_set():
    place = ("openai", "chat", "/chat/completions")
    sent = Wire(*place, {"model": "m", "store": True, "messages": []}, {"openai-project": "p"})
    assert digest(own_route(sent, own_route(sent))) == digest(Wire(*place, {"model": "m"}))


def test_only_a_reply_that_was_fetched_for_a_request_has_the_providers_headers(scan, provider):
    def script(request):
        response = completion({"content": "It is 7."})
        response.headers.update({"x-request-id": f"req_{len(provider.bodies)}", "x-other": "1"})
        return response

    provider.script = script
    source = """
    def post(*request):
        status, text, headers = exchange(*request)
        with open("ids.txt", "a") as log:
            print(headers.get("x-request-id"), headers.get("x-other"), file=log)
        return status, text
    print(ask("You are a clerk.", task))
    """
    scan(source, defense=asking)
    # Later launches share the first one's reply, and the defense's call is not the app's.
    first, *later = Path("ids.txt").read_text().splitlines()
    assert (first, set(later), len(provider.bodies)) == ("req_1 None", {"None None"}, 2)
