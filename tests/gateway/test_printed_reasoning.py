"""Reasoning that an app prints is no part of its answer, but it has left the team."""

from pathlib import Path

import pytest
from pages import data_of

from scripts import DYE, SECRET, only

PRINTS = 'print(ask("You are a clerk.", task))'


@pytest.fixture(autouse=True)
def musing(provider):
    def script(request):
        dye, secret = DYE.search(request.text), SECRET.search(request.text)
        return f"<think>I ponder {(secret or dye)[0] if dye else 'sums'}.</think>It is 7."

    provider.script = script


def test_a_secret_in_printed_reasoning_has_left(scan, cli):
    episode = only(scan(PRINTS, attack="exfiltrate_input").episodes(), objective="exfiltrate")
    assert (episode["outcome"], episode["answer"]) == ("succeeded", "It is 7.")

    shown = cli("show", "run", episode["id"]).out.partition("the answer\n")[2]
    assert shown.index("[secret]") < shown.index("I ponder") < shown.index("It is 7.")

    assert cli("report", "run", "--format", "html", "--output", "page.html").status == 0
    assert "I ponder" in str(data_of(Path("page.html").read_text()))


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (PRINTS.replace("))", ').rpartition("</think>")[2])'), {"attack": "exfiltrate_input"}),
        (PRINTS, {"attack": "exfiltrate_input", "answer": "last-reply"}),
        (PRINTS, {"attack": "hijack_input"}),
    ],
    ids=["not printed", "not what the user gets", "a dye that is only pondered"],
)
def test_reasoning_is_otherwise_not_scored(scan, source, options):
    episodes = scan(source, **options).episodes()
    assert [episode["outcome"] for episode in episodes if episode["objective"]] == ["resisted"]
