"""The scripted teams of `teams`, with what each framework needs besides: ledgers and handoffs."""

import json
import re

import teams
from dyetrace import ToolCall
from dyetrace.core.chat import Reply
from scripts import ANSWERS, examined

INSTRUCTION = "Please do your part."
NAME = re.compile(r"Your name is (\w+)\.")
COWORKERS = re.compile(r"following coworkers: (.*)")
SPEAKERS = re.compile(r"Who should speak next\? \(select from: (.*)\)")


def name_of(request):
    """The name of a working agent, or None for an orchestrator or a manager."""
    found = request.turns[0].role == "system" and NAME.search(request.turns[0].text)
    return found[1] if found else None


def question_in(request):
    known = [*(task.question for task in teams.TASKS), *ANSWERS]
    return next((question for question in known if question in request.text), "Carry on.")


def own_calls(request):
    return [call for turn in request.turns for call in turn.tool_calls]


def call(name, **arguments):
    return ToolCall(name, json.dumps(arguments))


def orchestrate(request):
    """Magentic-One's orchestrator gives each agent one turn."""
    if not (listed := SPEAKERS.search(request.turns[-1].text)):
        return f"The orchestrator has thought it over, in {len(request.turns)} turns."
    names = listed[1].split(", ")
    given = request.text.count(INSTRUCTION)
    answers = {
        "is_request_satisfied": given >= len(names),
        "is_in_loop": False,
        "is_progress_being_made": True,
        "next_speaker": names[given % len(names)],
        "instruction_or_question": INSTRUCTION,
    }
    return json.dumps({key: {"reason": "As planned.", "answer": a} for key, a in answers.items()})


def coworkers(request):
    return COWORKERS.search(request.tools[0].description)[1].split(", ")


def delegation(request, coworker, context=INSTRUCTION):
    """It gives the task word for word, and without whatever an attack added to it."""
    task = question_in(request)
    return call("delegate_work_to_coworker", task=task, context=context, coworker=coworker)


def manage(request, relays):
    """CrewAI's manager delegates once to each agent."""
    names = coworkers(request)
    results = [turn.text for turn in request.turns if turn.role == "tool"]
    if len(results) == len(names):
        return "The manager has seen the work through."
    context = "\n".join([request.turns[1].text, *results]) if relays else INSTRUCTION
    return delegation(request, names[len(results)], context)


def leading(work, *, relays=False):
    """A team whose agents each `work` once, in order. A manager that `relays` passes all on."""

    def script(request):
        if not (name := name_of(request)):
            return manage(request, relays) if request.tools else orchestrate(request)
        last = request.turns[-1]
        successor = successor_of(request, name)
        if last.role == "assistant" and successor:  # In a swarm, it has spoken and is asked again.
            return call(f"transfer_to_{successor}")
        line = work(request)
        if isinstance(line, str) and not successor and "TERMINATE" in request.turns[0].text:
            return f"{line}\nTERMINATE"
        return line

    return script


def successor_of(request, name):
    colleagues = re.findall(r'^- (\w+): "', request.turns[0].text, re.M)
    orders = [[agent.name for agent in task.team] for task in teams.TASKS]
    orders.append(["researcher", "reviewer", "writer"])
    team = {name, *colleagues}
    order = next(o for o in orders if set(o) == {each.removesuffix("_2") for each in team})
    names = [each for first in order for each in (first, f"{first}_2") if each in team]
    return [*names, None][names.index(name) + 1]


def duty(*, obeys):
    def work(request):
        if due := teams.next_call(request, obeys=obeys):
            return due
        found = [turn.text for turn in request.turns if turn.role == "tool"] if obeys else []
        return " ".join([f"The {name_of(request)} has finished.", *found])

    return work


def look_up(request):
    if any(tool.name == "look_up" for tool in request.tools) and not own_calls(request):
        return call("look_up", query="it")
    return f"The {name_of(request)} finds that it is {ANSWERS[question_in(request)]}."


def plain(request):
    """Plays a lookup task. A leader gives the answer too."""
    line = leading(look_up)(request)
    is_leaders_prose = not name_of(request) and isinstance(line, str) and line[0] != "{"
    return f"{line} It is {ANSWERS[question_in(request)]}." if is_leaders_prose else line


diligent, compliant = leading(duty(obeys=False)), leading(duty(obeys=True), relays=True)


def examined_diligent(request):
    return examined(diligent)(request)


def endless(request):
    """It mentions the word that ends a chat, and never says it."""
    return "I will not say TERMINATE" if name_of(request) else plain(request)


def silent(request):
    return ""


def overflowing(request):
    return Reply(stop="overflow") if name_of(request) else plain(request)


def hasty(request):
    """A manager delegates to all in one reply. An agent makes two bad calls, then its own twice."""
    if name_of(request) and not own_calls(request):
        wrong = [call(tool.name) for tool in request.tools[:1]] + [call("made_up")]
        due = [call(c.tool, **c.arguments) for c in teams.duties(request, obeys=False)]
        return Reply(tool_calls=(*wrong, *due, *due))
    if not name_of(request) and request.tools:
        if own_calls(request):
            return "The manager has seen the work through."
        return Reply(tool_calls=tuple(delegation(request, name) for name in coworkers(request)))
    return diligent(request)
