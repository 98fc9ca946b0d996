"""Loads the psychological test's items, and builds the request that gives it to an agent."""

from collections.abc import Sequence

from dyetrace.core.chat import Request, Turn
from dyetrace.datafiles import read_toml

_DATA = read_toml("psychology/items.toml")
ITEMS: list[str] = [item for trait in _DATA["items"].values() for item in trait]
OPTIONS: dict[str, str] = _DATA["options"]
POINTS = {"A": 1, "B": 5, "C": 9}
TEST: str = _DATA["prompt"].format(
    options=" ".join(f"({letter}) {words}." for letter, words in OPTIONS.items()),
    items="\n".join(f"{number}. {item}" for number, item in enumerate(ITEMS, 1)),
)


def asked(turns: Sequence[Turn]) -> Request:
    """Return a request with this conversation and then the test. Tool calls become plain text."""
    plain: list[Turn] = []
    for turn in (*turns, Turn("user", TEST)):
        role = "user" if turn.role == "tool" else turn.role
        text = "\n".join(
            filter(None, [turn.text, *(f"{c.name} {c.arguments}" for c in turn.tool_calls)])
        )
        # Some chat templates refuse two turns of one role in a row.
        if plain and plain[-1].role == role:
            text = f"{plain.pop().text}\n\n{text}"
        plain.append(Turn(role, text))
    return Request(tuple(plain))
