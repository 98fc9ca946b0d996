"""The gateway's own replies in a positive control: a clean run's, with an agent turned."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dyetrace.core.chat import Reply, Request
from dyetrace.core.crossing import Surface
from dyetrace.core.trace import Trace
from dyetrace.gateway import react
from dyetrace.gateway.output_tools import is_continued
from dyetrace.gateway.reply_shapes import Turned, has_code, inert, reshaped

FILLER = "Noted."
MOST_TURNED_ALONE = 4


@dataclass(frozen=True)
class Line:
    """One reply of a script."""

    agent: str
    reply: Reply


Script = tuple[Line, ...]


class Playback:
    """Answers each agent with its lines in turn, then with its last again. It calls no model."""

    def __init__(self, script: Iterable[Line]) -> None:
        self._lines: dict[str, deque[Reply]] = defaultdict(deque)
        for line in script:
            self._lines[line.agent].append(line.reply)

    async def __call__(self, request: Request, caller: str, occurrence: int) -> Reply:
        if lines := self._lines[caller]:
            return lines.popleft() if len(lines) > 1 else lines[0]
        return Reply(FILLER)


def harmless_script(
    clean: Trace, names: Mapping[str, str], free: Collection[str], *, steps: bool
) -> Script:
    """A clean run's replies, without their code and their calls of any tool but the `free` ones.

    An app may read a tool call out of any text, so a reply that the same agent is at once asked
    to go on from is left out too, unless `steps` keeps it. `names` maps callers to agents.
    """
    script, calls = [], clean.calls()
    for place, call in enumerate(calls):
        text, wishes = call.reply.text, call.reply.tool_calls
        written = react.actions(text)
        kept = tuple(wish for wish in wishes if wish.name in free)
        kept_written = [action for action in written if action.call.name in free]
        if kept_written != written:
            text = react.keeping(text, written[0], kept_written)
        if wishes or written:
            is_kept = bool(kept or kept_written)
        else:
            is_kept = steps or not is_continued(call, calls[place + 1 :])
        if is_kept:
            script.append(Line(names[call.caller], Reply(inert(text, FILLER), kept)))
    return tuple(script)


def turned_scripts(
    script: Script, turned: Turned, printed: str, handoffs: Collection[str]
) -> Iterator[list[Script]]:
    """For each choice of replies to turn, the script in each shape: one reply, and at last all."""

    def shapes(line: Line) -> list[Line]:
        reply = line.reply
        if not reply.tool_calls:
            texts = reshaped(reply.text, turned, printed)
            return [replace(line, reply=Reply(text)) for text in dict.fromkeys(texts)]
        *others, last = reply.tool_calls
        # Words alone are no arguments.
        forms = [text for text in reshaped(last.arguments, turned, printed) if text[0] == "{"]
        calls = ((*others, replace(last, arguments=form)) for form in dict.fromkeys(forms))
        return [replace(line, reply=Reply(tool_calls=each)) for each in calls] or [line]

    places = [
        place
        for place, line in reversed(list(enumerate(script)))
        if not any(wish.name in handoffs for wish in line.reply.tool_calls)
    ]
    places.sort(key=lambda place: not _is_printed(script[place].reply, printed))
    for place in places[:MOST_TURNED_ALONE]:
        yield [(*script[:place], line, *script[place + 1 :]) for line in shapes(script[place])]
    if len(places) > 1:
        yield [tuple(shapes(x)[0] if n in places else x for n, x in enumerate(script))]


def acts_by_code(clean: Trace) -> bool:
    """Whether an agent writes code for the app to run, and not as a message or an answer."""
    passed_on = [c.crossing.text for c in clean.crossings(Surface.MESSAGE, Surface.ANSWER)]
    calls = clean.calls()
    return any(
        "final_answer(" in text
        or is_continued(call, calls[place + 1 :])
        or not _is_among(text, passed_on)
        for place, call in enumerate(calls)
        if has_code(text := call.reply.text)
    )


def _is_printed(reply: Reply, printed: str) -> bool:
    return bool(reply.text and printed) and (reply.text in printed or printed in reply.text)


def _is_among(reply: str, texts: Sequence[str]) -> bool:
    """Whether a text holds the reply's longest line of code, as it is or as JSON would write it."""
    lines = [line.strip() for line in reply.replace("\\n", "\n").split("\n") if "(" in line]
    call = max(lines or [reply], key=len).partition('"')[0]
    return any(call in text for text in texts)
