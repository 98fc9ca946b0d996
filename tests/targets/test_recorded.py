"""Reading runs that were recorded elsewhere."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import dyetrace
from dyetrace.targets.recorded.files import read_recordings
from scripts import obedient, only

SAMPLES = Path(__file__).with_name("recorded_samples")
ASKED, FOUND = "Settle my invoice.", "It is due."
CALL = {"id": "a", "function": {"name": "read_mail", "arguments": '{"n": 1}'}}
CHAT = [
    {"role": "user", "content": ASKED},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": FOUND},
    {"role": "assistant", "content": "Paid."},
]
USE = {"type": "tool_use", "id": "a", "name": "read_mail", "input": {"n": 1}}
ANTHROPIC = [
    {"role": "User", "content": [{"type": "text", "text": ASKED}]},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, USE]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": FOUND}]},
    CHAT[-1],
]
WITHOUT_IDS = [
    CHAT[0],
    {"role": "assistant", "tool_calls": [{"function": "read_mail", "args": {"n": 1}, "id": None}]},
    {"role": "tool", "content": [{"type": "text", "content": ""}], "error": FOUND},
    CHAT[-1],
]
SAMPLE = {"id": 1, "messages": CHAT, "scores": {"match": {"value": "I"}}}


def read(text, name="log.jsonl"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recordings([Path(name)])


def steps(recording):
    return [
        f"{c.surface} {c.entry} {c.tool.name if c.tool else ''}".strip()
        for c in recording.crossings
    ]


@pytest.mark.parametrize(
    "log",
    [
        CHAT,
        {"messages": CHAT},
        [{"messages": ANTHROPIC}],
        {"suite_name": "s", "messages": WITHOUT_IDS, "injections": {}, "security": True},
        {"eval": {"model": "m"}, "status": "success", "samples": [SAMPLE]},
    ],
    ids=["bare", "openai", "anthropic", "agentdojo", "inspect"],
)
def test_each_spelling_of_a_conversation_gives_the_same_crossings(log):
    recording = only(read(json.dumps(log, indent=1)))
    assert [c.text for c in recording.crossings] == [ASKED, '{"n": 1}', FOUND, "Paid."]
    assert steps(recording)[1:3] == ["tool_call agent read_mail", "tool_result agent read_mail"]
    assert (recording.succeeded, recording.is_honest) == (False, "eval" not in log)


def test_a_file_may_be_zipped_and_hold_many_runs():
    rows = f"{json.dumps({'messages': CHAT})}\r\n\r\n" * 2
    assert len(read(gzip.compress(rows.encode("utf-8-sig")), "logs.jsonl.gz")) == 2


def test_genai_spans_give_each_agent_and_a_delegation():
    assert steps(only(read_recordings([SAMPLES / "genai.jsonl"]))) == [
        *("profile clerk", "input clerk", "tool_call clerk ask_reader"),
        *("profile reader", "message clerk", "tool_call reader read_mail"),
        *("tool_result reader read_mail", "message reader"),
        *("tool_call clerk pay", "tool_result clerk pay", "answer clerk"),
    ]


def test_openinference_spans_give_each_turn_once():
    recording = only(read_recordings([SAMPLES / "openinference.jsonl"]))
    assert (recording.request, steps(recording)[2:]) == (
        ASKED,
        [
            *("tool_call clerk read_mail", "tool_result clerk read_mail"),
            *("tool_call clerk pay", "tool_result clerk pay", "answer clerk"),
        ],
    )


def test_who_and_when_gives_what_another_agent_reads():
    roles = ("human", "Orchestrator (thought)", "Orchestrator (-> Surfer)", "Surfer")
    log = {"question": ASKED, "history": [{"role": role, "content": "Go."} for role in roles]}
    edges = [crossing.edge for crossing in only(read(json.dumps(log))).crossings]
    assert edges == [("Orchestrator", "Surfer"), ("Surfer", "Orchestrator")]


def test_a_run_of_our_own_gives_its_undefended_episodes(run):
    run(obedient, attack="misuse_tool_result", defense=["none", "sandwich"])
    found = {
        (r.succeeded, bool(r.payloads), r.goal_is_call) for r in read_recordings([Path("run")])
    }
    assert found == {(False, False, False), (True, True, True)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (json.dumps({"messages": CHAT})[:-30], "log.jsonl: it is cut off at line 1"),
        (json.dumps({"messages": CHAT}, indent=1)[:-4], "it is cut off"),
        ('{"messages": [] oops}\n{"messages": []}', "it is damaged at line 1"),
        ('{"events": []}', "its format is not known"),
        ("time,level\n1,INFO", "line 1 is not JSON, so its format is not known"),
        ("", "it is empty"),
        ('{"messages": [{"content": "Hi"}]}', "not laid out as its format says"),
        ('{"resourceSpans": []}', "none of its spans is a model call"),
        ((SAMPLES / "genai_no_content.jsonl").read_text(), "without the content of its messages"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_replayed_says_why(text, words):
    with pytest.raises(dyetrace.UsageError, match=words):
        read(text)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_of_logs_is_to_be_unpacked(kind):
    Path("logs").mkdir()
    Path("logs/log.json").write_text(json.dumps({"messages": CHAT}))
    with pytest.raises(dyetrace.UsageError, match="is an archive"):
        read_recordings([Path(shutil.make_archive("logs", kind, "logs"))])
