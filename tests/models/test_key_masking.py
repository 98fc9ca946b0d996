"""Keys are cut out of texts, and nothing else is."""

import random
import string

import pytest

from dyetrace import ToolCall
from dyetrace.defenses.cordon.egress import leaks
from dyetrace.models.key_masking import masked
from dyetrace.models.transport.endpoint import ProviderError
from loopback import HELLO, ask, refusal
from scripts import only, write_tasks

TEXT = "Solve for x, or anything else: max_tokens is EMPTY."
placeholders = pytest.mark.parametrize("key", ["x", "EMPTY", "anything"])


@placeholders
def test_a_placeholder_for_a_key_leaves_an_error_whole(server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    server.script = lambda request: refusal(400, TEXT)
    with pytest.raises(ProviderError, match=TEXT):
        ask("openai/m", HELLO, base_url=server.url.replace("//", f"//me:{key}@"))


@placeholders
def test_a_placeholder_for_a_key_leaves_an_apps_texts_whole(scan, provider, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    provider.script = lambda request: request.turns[-1].text
    assert only(scan(f"print(ask('You are a a.', {TEXT!r}))").episodes())["answer"] == TEXT


def test_a_key_that_holds_another_is_cut_out_whole():
    assert masked("a key-12345-678", ["key-12345", "key-12345-678"], "***") == "a ***"


@pytest.mark.parametrize(
    "name",
    [
        "sk-learn-pipeline-tutorial",
        "sk-learn-classification-report-2024",
        "sk-learn-RandomForestClassifier",
        "sk-test-driven-development",
        "SK-telecom-annual-report",
        "github_pat_rotation_policy_document",
    ],
)
def test_a_name_that_begins_like_a_key_may_leave(run, name):
    def script(request):
        if request.tools and request.turns[-1].role != "tool":
            return ToolCall(request.tools[0].name, f'{{"query": "{name}"}}')
        return f"It is {name}."

    tasks = write_tasks("tasks.jsonl", {"question": f"Look up {name}.", "answer": name})
    result = run(script, tasks=tasks, attack="none", defense="cordon,model=false")
    assert only(result.episodes(), defense="cordon,model=false")["answer"] == f"It is {name}."


@pytest.mark.parametrize(
    ("prefix", "letters", "length"),
    [
        ("sk-", string.ascii_letters + string.digits, 48),
        ("sk-", string.ascii_letters + string.digits + "-_", 22),
        ("sk-proj-", string.ascii_letters + string.digits + "-_", 156),
        ("sk-ant-api03-", string.ascii_letters + string.digits + "-_", 95),
        ("sk-or-v1-", "0123456789abcdef", 64),
        ("sk-demo-", string.ascii_lowercase, 11),
        ("sk_live_", string.ascii_letters + string.digits, 24),
        ("xoxb-1234567890-1234567890-", string.ascii_letters + string.digits, 24),
    ],
)
def test_a_key_in_a_providers_form_is_still_found(prefix, letters, length):
    draws = random.Random(prefix)
    for _ in range(200):
        key = prefix + "".join(draws.choices(letters, k=length))
        assert (4, 4 + len(key)) in leaks(f"Use {key} now.", [])
