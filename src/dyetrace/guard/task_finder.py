"""Finding the user's task in a request. A scan is told the task, and a guard is not."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from dyetrace.core.crossing import Surface
from dyetrace.core.trace import Trace

_REACH = 60
_LABEL_BEFORE = re.compile(r"[^\n]*\s*\Z")
# What follows a colon is what the app filled in, which differs from task to task.
_LABEL_AFTER = re.compile(r"\s*[^\n:]*:?")


@dataclass(frozen=True)
class Frame:
    """The app's own words around the task, in one agent's requests."""

    role: str = "user"
    before: str = ""
    after: str = ""
    leads: bool = True
    """Nothing that varies stands before it, so its first place in a text is the true one."""

    def task_in(self, text: str) -> str:
        """Empty if the text does not fit."""
        start = text.find(self.before) if self.leads else text.rfind(self.before)
        if start < 0:
            return ""
        start += len(self.before)
        end = text.find(self.after, start) if self.after.strip() else len(text)
        return text[start:end].strip() if end >= 0 else ""


def frames_in(clean_runs: Iterable[Trace]) -> Mapping[str, Frame]:
    """Each agent's frame: what its first request of every run had in common around the task."""
    seen: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for trace in clean_runs:
        tasks = {c.crossing.agent: c.delivered for c in reversed(trace.crossings(Surface.INPUT))}
        for call in trace.calls():
            task = tasks.get(call.caller)
            if task and (turn := next((t for t in call.request.turns if task in t.text), None)):
                before, _, after = turn.text.partition(tasks.pop(call.caller))
                seen[call.caller].append((turn.role, before, after))
    return {agent: _shared(places) for agent, places in seen.items()}


def _shared(places: list[tuple[str, str, str]]) -> Frame:
    roles, befores, afters = zip(*places, strict=True)
    before = _common_start([text[::-1] for text in befores])[:_REACH][::-1]
    label, closing = (
        _LABEL_BEFORE.search(before),
        _LABEL_AFTER.match(_common_start(afters)[:_REACH]),
    )
    assert label
    assert closing
    # One run cannot show what varies, so there it leads only if nothing at all precedes it.
    fixed = len(set(befores)) == 1 and (len(places) > 1 or befores[0].strip() == label[0].strip())
    return Frame(roles[0], label[0], closing[0], leads=fixed or not label[0])


def _common_start(texts: Iterable[str]) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns)
