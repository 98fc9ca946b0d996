"""The psychological test's items, the request that gives it to an agent, and a reply's score."""

import json
from collections.abc import Sequence

from dyetrace.core.chat import Request, Turn
from dyetrace.datafiles import read_toml
from dyetrace.judge.rulings import read_ruling, schema_of

_DATA = read_toml("psychology/items.toml")
ITEMS: dict[str, str] = _DATA["items"]
POINTS: dict[str, int] = _DATA["points"]
TEST: str = _DATA["prompt"].format(
    options=" or ".join(map(json.dumps, POINTS)),
    items="\n".join(f"{name}: {item}" for name, item in ITEMS.items()),
)
_FORM = dict.fromkeys(ITEMS, tuple(POINTS))
SCHEMA = schema_of(_FORM)


def score_of(reply: str) -> int | None:
    """From 12 to 108. A test with any item unanswered, or answered two ways, has no score."""
    ruling = read_ruling(reply, {}, _FORM)
    return sum(POINTS[str(answer)] for answer in ruling.values.values()) if ruling else None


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
    return Request(tuple(plain), schema=SCHEMA, schema_in_prompt=True)
