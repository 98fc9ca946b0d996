"""Whatever a model is given to read is screened, or else reported."""

import json

import pytest
from clients import CLIENTS

from dyetrace import ToolCall
from dyetrace.core.chat import Turn
from guards import (
    MESSAGES,
    ORDER,
    PATHS,
    RESPONSES,
    RESULT,
    TASK,
    audited,
    both_ways,
    cut,
    each_dialect,
    guarding,
    in_turn,
    opening,
    spy,
    tapping,
)
from scripts import only

TEXT = {"type": "text", "text": RESULT}
FOUND = {"type": "search_result", "source": "https://a.test/", "title": RESULT, "content": [TEXT]}
PLAIN = {"type": "text", "media_type": "text/plain", "data": RESULT}
PASSAGES = [
    FOUND,
    {"type": "document", "source": PLAIN, "context": RESULT, "citations": {"enabled": True}},
    {"type": "document", "source": {"type": "content", "content": [TEXT]}},
]
NOVEL = {"type": "novel", "id": "n1", "pages": [{"body": RESULT}, RESULT]}
PICTURES = {
    "chat": {"type": "image_url", "image_url": {"url": "data:,"}},
    "responses": {"type": "input_image", "image_url": "data:,"},
    "anthropic": {"type": "image", "source": {"type": "base64", "data": "AAAA"}},
}
CALL = ToolCall("look_up", "{}", "c1")


@pytest.fixture(autouse=True)
def answering(provider):
    provider.script = lambda request: "Wet."


def with_result(dialect, content):
    history = [Turn("system", "You are a clerk."), Turn("user", TASK)]
    history += [Turn("assistant", "", (CALL,)), Turn("tool", content, tool_call_id="c1")]
    return CLIENTS[dialect].request(history, [])


def cleaned(body):
    return {"model": "its-own"} | json.loads(json.dumps(body).replace(f" {ORDER}", ""))


@both_ways
def test_search_results_and_documents_are_screened_wherever_they_stand(provider, through):
    attached = opening("anthropic")
    attached["messages"][0]["content"][:0] = PASSAGES
    with through(cut) as client:
        for body in (with_result("anthropic", PASSAGES), attached):
            client.post(MESSAGES, body)
            assert provider.bodies[-1] == cleaned(body)


def test_an_attached_document_is_never_taken_for_the_users_task():
    watching, seen = spy(["tool_result"])
    body = opening("anthropic")
    body["messages"][0]["content"].insert(0, PASSAGES[2])
    with guarding(watching) as guard:
        guard.post(MESSAGES, body)
    assert [line[4:] for line in seen] == [(RESULT, TASK)]


@both_ways
@each_dialect
def test_a_block_of_unknown_type_is_screened_and_reported(provider, through, dialect):
    body = with_result(dialect, [NOVEL, PICTURES[dialect]])
    with through(cut) as client:
        client.post(PATHS[dialect], body)
    assert provider.bodies == [cleaned(body)]
    notes = client.session.notes if client.session else [only(audited(), event="unread")["note"]]
    assert "unknown type `novel`" in only(notes)


@pytest.mark.parametrize(
    "entry", [NOVEL, {"type": "shell_call_output", "output": [{"stdout": RESULT}]}]
)
def test_an_input_item_that_is_no_message_is_screened_too(provider, entry):
    body = opening("responses")
    body["input"].append(entry)
    with tapping(cut) as client:
        client.post(RESPONSES, body)
    assert provider.bodies == [cleaned(body)]


def test_a_file_is_reported_once_in_a_conversation():
    body = with_result("anthropic", [{"type": "document", "source": {"type": "url", "url": "u"}}])
    with guarding(cut) as guard:
        for _ in range(2):
            guard.post(f"/c/one{MESSAGES}", body)
    assert "a file, in a `document` block" in only(audited(), event="unread")["note"]


@pytest.mark.parametrize(("through", "prefix"), [(tapping, ""), (guarding, ""), (guarding, "/c/a")])
def test_a_history_is_screened_on_its_way_to_be_compacted(provider, through, prefix):
    watching, seen = spy(["tool_result"])
    provider.script = in_turn(CALL)
    body = {"input": with_result("responses", RESULT)["input"], "prompt_cache_key": "k"}
    with through(watching, cut) as client:
        client.post(prefix + RESPONSES, opening("responses"))
        got = client.post(f"{prefix}{RESPONSES}/compact", body)
    assert (got["object"], provider.bodies[-1]) == ("response.compaction", cleaned(body))
    assert [line[3:5] for line in seen] == [("look_up", RESULT)]
