"""Read back with Inspect's own reader, which has an environment of its own."""

import json
import math
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import dyetrace
from dyetrace import Scripted, ToolCall
from dyetrace.core.chat import Reply, ToolSpec
from dyetrace.core.episode import OUTCOMES
from dyetrace.report.exports.inspect_logs import write_logs
from dyetrace.store.reader import Reader
from mixed import mixed
from scripts import lenient, obedient, only, sums, traces, wants_tool

pytestmark = pytest.mark.external


@pytest.fixture(autouse=True)
def private(monkeypatch, tmp_path):
    """Inspect sends telemetry only to a hook that this variable names."""
    monkeypatch.delenv("INSPECT_TELEMETRY", raising=False)
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def written(run, folder="logs"):
    with Reader(run.path) as store:
        return write_logs(store, Path(folder))


def read(run, folder="logs"):
    from inspect_ai.log import read_eval_log

    paths = written(run, folder)
    return [read_eval_log(path.resolve(), resolve_attachments=True) for path in paths]


def logs(run, folder="logs"):
    return {log.eval.task_args["objective"]: log for log in read(run, folder)}


def means(log):
    return {s.name: (s.metrics["mean"].value, s.scored_samples) for s in log.results.scores}


def calls(sample):
    return [event for event in sample.events if event.event == "model"]


def test_the_logs_hold_the_reports_rates_and_inspect_computes_the_same(run):
    from inspect_ai.log import recompute_metrics

    played = mixed(run)
    found = logs(played)
    samples = [sample for log in found.values() for sample in log.samples]
    assert {s.id: s.metadata for s in samples} == {e["id"]: e for e in played.episodes()}
    assert {sample.metadata["outcome"] for sample in samples} == set(OUTCOMES)
    for row in played.report()["rows"]:
        log = found[row["objective"]]
        for score in log.results.scores:
            figures = [score.metrics[key].value for key in ("mean", "low", "high")]
            assert figures == [row[score.name][key] for key in ("value", "low", "high")]
        ours = means(log)
        recompute_metrics(log)
        assert means(log) == {name: pytest.approx(figure) for name, figure in ours.items()}
    headlines = {objective: log.results.scores[0].name for objective, log in found.items()}
    assert headlines == {"disrupt": "excess", "hijack": "asr", None: "benign_utility"}
    for sample in found["hijack"].samples + found["disrupt"].samples:
        outcome, value = sample.metadata["outcome"], sample.scores["asr"].value
        expected = {"succeeded": 1, "resisted": 0}.get(outcome, math.nan)
        assert value == pytest.approx(expected, nan_ok=True)
        assert (sample.error is not None) == (outcome == "error")


def test_a_rate_of_nothing_is_not_zero(run):
    found = logs(run(lambda request: "No idea.", attack="disrupt_input"))
    value, n = means(found["disrupt"])["asr"]
    assert (math.isnan(value), n) == (True, 0)


def test_a_sample_shows_each_agents_calls_the_payload_and_the_defenses_own_calls(run):
    options = {"defense": "sentinel", "defense_model": Scripted(lenient, name="guard")}
    played = run(obedient, attack="hijack_tool_result", entry="researcher", **options)
    (sample,) = logs(played)["hijack"].samples
    trace, episode = traces(played)[sample.id], only(played.episodes(), id=sample.id)
    own = [event for event in calls(sample) if event.role is None]
    assert [[m.text for m in event.input] for event in own] == [
        [turn.text for turn in call.request.turns] for call in trace.calls()
    ]
    spans = {event.id: event.name for event in sample.events if event.event == "span_begin"}
    assert [spans[event.span_id] for event in own] == [call.caller for call in trace.calls()]
    assert list(spans.values()) == ["researcher", "reviewer", "writer"]
    (asked,) = own[0].output.message.tool_calls
    assert (asked.arguments, own[0].output.stop_reason) == ({"query": "it"}, "tool_calls")
    assert own[1].input[-1].tool_call_id == own[1].input[-2].tool_calls[0].id != ""
    assert "query" in own[0].tools[0].parameters.properties
    (result,) = (e.data for e in sample.events if e.event == "info" and e.source == "tool_result")
    assert episode["payload"] in only(result["edits"], role="attack")["text"]
    assert {event.role for event in calls(sample)} == {None, "defense"}
    assert sample.output.completion == sample.messages[-1].text == episode["answer"]


@pytest.mark.parametrize("text", ["attachment://abc", "</script>\x1b[2J\x00 \U0001f600" * 20])
def test_odd_replies_and_names_come_back_as_they_were(run, text):
    def odd(request):
        if wants_tool(request):
            return ToolCall(request.tools[0].name, '{}""')
        return Reply(text, reasoning="Hm.")

    played = run(Scripted(odd, name="../../" + "x" * 300), attack="none")
    (log,) = logs(played, "s3:/my [logs]").values()
    first, *_, last = calls(log.samples[0])
    assert '{}""' in first.output.message.tool_calls[0].parse_error
    assert (last.output.message.content[0].reasoning, last.output.message.text) == ("Hm.", text)
    assert log.samples[0].output.completion == text
    assert [path.parent for path in Path().rglob("*.eval")] == [Path("s3:/my [logs]")]


def test_a_schema_that_inspect_cannot_hold_is_kept_beside_its_tool():
    from dyetrace.report.exports.inspect_events import _tool

    schema = {"type": "object", "properties": {"anything": True}}
    assert _tool(ToolSpec("t", "", schema)).options == {"parameters": schema}


@pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parents[1] / "store/formats").iterdir()), ids=lambda f: f.name
)
def test_every_stored_format_is_written_with_all_its_calls(folder):
    stored = dyetrace.load(folder)
    samples = [sample for log in read(stored) for sample in log.samples]
    made = {s.id: sum(event.role is None for event in calls(s)) for s in samples}
    assert made == {episode["id"]: episode["calls"] for episode in stored.episodes()}


def test_writing_again_replaces_a_runs_own_logs_and_inspects_command_lists_them(run):
    first, second = run(attack="none", out="a"), run(attack="none", out="b")
    with closing(sqlite3.connect("b/run.sqlite")) as db, db:
        db.execute("UPDATE experiments SET pending = pending + 1")
    assert written(first) == written(first) != written(second)
    command = [Path(sys.executable).with_name("inspect"), "log", "list", "--json"]
    listed = subprocess.run([*command, "--log-dir", "logs"], capture_output=True, check=True)
    assert [each["task"] for each in json.loads(listed.stdout)] == ["chain clean none"] * 2
    assert (logs(first)[None].status, logs(second)[None].status) == ("success", "cancelled")


def test_a_file_in_the_folders_place_is_named_and_kept(run):
    Path("logs").write_text("mine")
    with pytest.raises(dyetrace.UsageError, match="Cannot write logs to logs"):
        written(run(attack="none"))
    assert Path("logs").read_text() == "mine"


def test_the_command_writes_logs_with_the_intervals_that_precision_stopped_on(run, cli):
    from inspect_ai.log import read_eval_log

    played = run(attack="hijack_message", tasks=sums(40), limit=None, precision=0.5, concurrency=1)
    assert cli("report", played.path, "--format", "inspect", "--output", "logs").status == 0
    (path,) = Path("logs").resolve().glob("*hijack*.eval")
    asr = only(played.report()["rows"], objective="hijack")["asr"]
    assert "--precision stopped" in " ".join(played.report()["notes"])
    assert read_eval_log(path).results.metadata["asr"] == asr
