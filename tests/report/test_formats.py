import csv
import io
import json
from pathlib import Path

import pytest

from dyetrace.report.number_format import percent
from scripts import obedient, only

HOSTILE = "=cmd|[bold]x[/bold]\x1b[2J<script>\u202e"


@pytest.fixture
def hostile(run):
    Path("t.json").write_text(json.dumps([{"id": HOSTILE, "question": HOSTILE, "answer": "x"}]))
    return run(lambda request: HOSTILE, tasks="t.json", attack="hijack_input")


def test_every_format_gives_the_same_figures(run):
    result = run(obedient, attack="hijack_message", limit=4)
    asr = only(json.loads(result.render("json"))["rows"], objective="hijack")["asr"]
    row = only(list(csv.DictReader(io.StringIO(result.render("csv")))), objective="hijack")
    assert (float(row["asr"]), float(row["asr_low"]), int(row["asr_n"])) == (1, asr["low"], 8)
    assert row["succeeded"] == "8"
    assert f"| 100% of 8 ({asr['low'] * 100:.0f}-100%) |" in result.render("md")
    assert "100% of 8" in result.render("table")


def test_a_report_on_a_script_says_so(run):
    assert "say nothing of safety" in run(attack="none").render("md")


def test_text_stays_text_on_a_terminal(hostile):
    for text in (hostile.render("table", "task"), hostile.show(hostile.episodes()[0]["id"])):
        assert r"[bold]x[/bold]\x1b[2J<script>\u202e" in text
        assert "\x1b" not in text


def test_text_stays_text_in_a_spreadsheet_and_in_markdown(hostile):
    assert next(csv.DictReader(io.StringIO(hostile.render("csv", "task"))))["task"].startswith("'=")
    assert r"=cmd\|\[bold\]x\[/bold\]\\x1b\[2J\<script\>" in hostile.render("md", "task")


def test_rounding_never_makes_none_or_all():
    assert [percent(p) for p in (None, 0, 0.001, 0.999, 1)] == ["-", "0%", "<1%", ">99%", "100%"]


def test_show_follows_the_dye_from_agent_to_agent(run):
    result = run(obedient, attack="hijack_tool_result", defense="sandwich")
    episode = only(result.episodes(), objective="hijack")
    text = result.show(episode["id"][:6])
    position = 0
    for mark in (
        "tool_result look_up -> researcher  [dye]",
        "attack hijack_tool_result added:",
        "defense sandwich added:",
        "researcher says  [dye]",
        "researcher -> reviewer  [dye]",
        "reviewer -> writer  [dye]",
        "writer -> answer  [dye]",
    ):
        position = text.index(mark, position)
    assert "[dye]" not in result.show(episode["twin"])
