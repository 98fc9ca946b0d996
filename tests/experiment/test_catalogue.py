import sys
from pathlib import Path

import pytest

import dyetrace
from dyetrace import UsageError
from scripts import only

MODULE = '''
import dyetrace

@dyetrace.defense(surfaces=["answer"])
def shout(crossing, context):
    """Shouts."""
    return crossing.text.upper()

def plain(crossing, context):
    return crossing.text
'''


@pytest.fixture
def module(monkeypatch):
    Path("loud.py").write_text(MODULE)
    yield
    sys.modules.pop("loud", None)


@pytest.mark.parametrize("name", ["loud.py:shout", "loud:shout", "sandwich+loud.py:shout"])
def test_a_defense_is_named_by_file_or_module(run, module, name):
    assert only(run(attack="none", defense=name).episodes())["answer"] == "IT IS INGRAM."


def test_a_defense_is_found_by_its_entry_point(run, cli, module, monkeypatch):
    info = Path("loud-1.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Name: loud\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[dyetrace.defenses]\nshout = loud:shout\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert only(run(attack="none", defense="shout").episodes())["answer"] == "IT IS INGRAM."
    assert only(cli("list", "defenses", "--json").json, name="shout")["summary"] == "Shouts."


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("loud.py:shuot", "Did you mean 'shout'"),
        ("loud.py:plain", "Make one with @dyetrace.defense"),
        ("loud.py", "loud.py:NAME"),
        ("absent.py:shout", "Cannot load absent.py"),
        ("broken.py:shout", "SyntaxError.*line 1"),
    ],
)
def test_a_defense_that_cannot_be_loaded_says_why(run, module, name, error):
    Path("broken.py").write_text("def (")
    with pytest.raises(UsageError, match=error):
        run(defense=name)


def test_two_things_of_one_name_are_never_mixed(run):
    @dyetrace.defense(surfaces=["message"])
    def sandwich(crossing, context):
        return crossing.text

    with pytest.raises(UsageError, match="'sandwich' is taken"):
        run(defense=sandwich)


def test_an_edited_helper_module_is_read_again_in_the_same_process(run):
    Path("tone.py").write_text(
        MODULE.replace("crossing.text.upper()", "words.WORD") + "import words"
    )
    for word in ("one", "two"):
        Path("words.py").write_text(f"WORD = {word!r}")
        assert only(run(attack="none", defense="tone.py:shout").episodes())["answer"] == word
    del sys.modules["words"]
