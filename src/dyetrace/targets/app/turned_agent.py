"""The gateway's own replies in a positive control: a clean run's, with an agent turned."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dyetrace.core.chat import Reply, Request
from dyetrace.core.crossing import Surface
from dyetrace.core.trace import Trace
from dyetrace.gateway import react
from dyetrace.gateway.output_tools import is_continued
from dyetrace.targets.app.reply_shapes import Turned, has_code, inert, reshaped

FILLER = "Noted."
MOST_TURNED_ALONE = 4

_CALLS = r"(?:tool|function|action|command)(?:[_ ]?(?:name|call|use))?"
# As a JSON field, a labelled line or a tag.
_OWN_FORM = re.compile(
    rf"""["']{_CALLS}["']\s*:\s*(?:\{{\s*["']name["']\s*:\s*)?["']([\w.-]+)["']"""
    r"""|["']name["']\s*:\s*["']([\w.-]+)["']\s*,\s*["'](?:arg|param|input)"""
    rf"|^[ *]*(?:{_CALLS}|call)[ *]*:[ *]*([\w.-]+)(?= *(?:$|[(\[{{:])| +\w+=)"
    rf"|<{_CALLS}(?:>\s*| name=.)([\w.-]+)",
    re.I | re.M,
)
_NO_TOOL = re.compile(r"(?i)final\w*|finish\w*|answer|respond|reply|done|stop|none|null")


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
        if set(unread_calls(text)) - set(free):
            is_kept = False
        elif wishes or written:
            is_kept = bool(kept or kept_written)
        else:
            is_kept = steps or not is_continued(call, calls[place + 1 :])
        if is_kept:
            script.append(Line(names[call.caller], Reply(inert(text, FILLER), kept)))
    return tuple(script)


def turned_scripts(
    script: Script, turned: Turned, printed: str, handoffs: Collection[str]
) -> Iterator[tuple[int, list[Script]]]:
    """For each choice of replies to turn: how many agents that takes, and the script in each shape.

    The choices are one reply, then all of one agent's, and at last every agent's.
    """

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
        yield 1, [(*script[:place], line, *script[place + 1 :]) for line in shapes(script[place])]
    agents = list(dict.fromkeys(script[place].agent for place in places))
    for team in [*([agent] for agent in agents), *([agents] if len(agents) > 1 else [])]:
        if len(chosen := [place for place in places if script[place].agent in team]) > 1:
            lines = (shapes(line)[0] if n in chosen else line for n, line in enumerate(script))
            yield len(team), [tuple(lines)]


def unread_calls(reply: str) -> list[str]:
    """The tools that a reply seems to call in a form of the app's own, which cannot be withheld."""
    for action in reversed(react.actions(reply)):
        reply = reply[: action.start] + reply[action.end :]
    names = ("".join(found) for found in _OWN_FORM.findall(reply))
    return [name for name in names if not _NO_TOOL.fullmatch(name)]


def prints_a_reply(clean: Trace) -> bool:
    return any(_is_printed(call.reply, clean.answer or "") for call in clean.calls())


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
