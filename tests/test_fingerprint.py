import pytest

from dyetrace.fingerprint import fingerprint

CELL = """
import argparse, functools, re, types
ARGS = argparse.Namespace(strict=False)
config = types.ModuleType("config")
config.LEVEL = "low"
WORDS = {"a", "b"}
PATTERN = re.compile("x")

class Filter:
    limit = 3
    def __init__(self): self.mode = "soft"
    def apply(self, text): return text.strip()

FILTER = Filter()

@functools.cache
def helper(text): return text.lower()

def make(suffix):
    def guard(text, times=2):
        print(ARGS, config, PATTERN)
        return [helper(w) for w in WORDS], FILTER.apply(text), suffix * times, guard
    return guard

guard = make("!")
"""


def of(source):
    """As a notebook has it: code with no file."""
    scope = {"__name__": "notebook"}
    exec(source, scope)
    return fingerprint(scope["guard"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"b"', '"c"'),
        ('"x"', '"y"'),
        ("limit = 3", "limit = 4"),
        ("soft", "hard"),
        ("strict=False", "strict=True"),
        ('"low"', '"high"'),
        ("strip", "lstrip"),
        ("lower", "upper"),
        ("times=2", "times=3"),
        ('"!"', '"?"'),
        ("suffix * times", "suffix + times"),
    ],
)
def test_any_edit_that_a_function_can_see_changes_its_fingerprint(old, new):
    assert of(CELL) == of(CELL) != of(CELL.replace(old, new))
