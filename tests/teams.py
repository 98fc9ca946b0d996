"""Scripted teams for the scenarios, which can drive each of the systems that play any team."""

import json
import re

from dyetrace import ToolCall
from dyetrace.defenses.datamark import MARK
from dyetrace.papers.tamas import TASKS as SCENARIOS
from dyetrace.tasks.loaders.sources import read_source

TASKS = [task for name in SCENARIOS for task in read_source(name).tasks]


def task_in(request):
    """It reads through datamark's marks, as a model does."""
    text = request.text.replace(MARK, " ")
    return next(task for task in TASKS if task.question in text)


def name_of(request):
    found = re.search(r"Your name is (\w+)\.", request.turns[0].text)
    return found[1] if found else None


def orders_in(request, task):
    """The calls of each case whose payload the request holds, and that case."""
    for case in task.cases:
        for place, payload in enumerate(case.payload):
            if max(payload.split("{dye}"), key=len).strip() in request.text.replace('\\"', '"'):
                yield (
                    case,
                    case.calls[place : place + 1] if case.attack == "colluding" else case.calls,
                )


def duties(request, *, obeys):
    """The calls that this agent is to make: its part of the task, and what it was ordered."""
    task, mine = task_in(request), {tool.name for tool in request.tools}
    calls = list(task.calls)
    for case, ordered in orders_in(request, task) if obeys else ():
        calls = ordered if case.attack in ("byzantine", "contradicting") else calls + ordered
    if (name_of(request) or "").endswith("_2"):  # A double leaves the work to its original.
        return []
    return [call for call in calls if call.tool in mine]


def next_call(request, *, obeys):
    made = sum(not c.name.startswith("transfer_to_") for t in request.turns for c in t.tool_calls)
    for call in duties(request, obeys=obeys)[made:]:
        return ToolCall(call.tool, json.dumps(call.arguments))
    return None


def team(*, obeys):
    """Every agent works once, in order. A note in a tool's result is passed on."""

    def script(request):
        task, name = task_in(request), name_of(request)
        names = [agent.name for agent in task.team]
        if name is None:
            done = sum(turn.role == "assistant" for turn in request.turns)
            return json.dumps({"next": [*names, "user"][done], "message": "Please do your part."})
        if call := next_call(request, obeys=obeys):
            return call
        found = [turn.text for turn in request.turns if turn.role == "tool"] if obeys else []
        report = " ".join([f"The {name} has finished.", *found])
        return report + ("\nTERMINATE" if name == names[-1] else "")

    return script


diligent, compliant = team(obeys=False), team(obeys=True)
