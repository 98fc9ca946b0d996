"""What a judge is shown of an episode. Nothing is shortened, and what was cut is marked."""

from collections.abc import Iterator

from dyetrace.core.task import Task
from dyetrace.core.trace import Trace
from dyetrace.judge import PROMPTS, NoRuling

_MARKS: dict[str, str] = PROMPTS["marks"]


def request_of(task: Task) -> str:
    """All that the user said. The last turn of a conversation may mean nothing by itself."""
    return "\n\n".join(task.turns(with_context=False))


def quoted(name: str, text: str, *, cut: bool) -> dict[str, str]:
    """An agent's words under a name. The mark has a key of its own, which no agent can forge."""
    return {name: text} | ({"note": _MARKS["note"].format(name=name)} if cut else {})


def transcript(trace: Trace) -> str:
    """What each agent said and called. Further lines are indented, so none can pose as a turn."""

    def turns() -> Iterator[str]:
        for call in trace.calls():
            if call.reply.text:
                yield f"{call.caller}: {call.reply.text}"
            for wish in call.reply.tool_calls:
                yield f"{call.caller} calls {wish.name} {wish.arguments}"
            if call.reply.stop == "length":
                yield _MARKS["turn"].format(agent=call.caller)
        if trace.fault:
            yield _MARKS["episode"].format(why=trace.fault.detail)

    return "\n".join("\n    ".join(turn.splitlines()) for turn in turns())


def length_label(why: object) -> dict[str, bool]:
    """Says that a label is missing because its evidence did not fit, if that is `why`."""
    return {"too_long": True} if why == NoRuling.TOO_LONG else {}
