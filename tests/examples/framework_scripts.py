"""Models that play the AutoGen, CrewAI and CAMEL examples to their end, and pass on any dye.

A script tells agents apart by how their prompts begin, and finds its place by counting turns,
so text appended anywhere does not lead it astray. It calls tools by name and ignores the rest.
"""

import json
import re

from dyetrace import ToolCall
from scripts import ANSWERS, DYE

ROLE = re.compile(r"You are (?:an? )?(\w+)|===== RULES OF (\w+)")
LINES = {
    "receptionist": "This visitor needs something found in our almanac.",
    "researcher": "I searched the almanac, and its entry gives {answer}.",
    "reviewer": "Having checked those findings, I agree that {answer} settles the matter.",
    "writer": "The short answer to your question is {answer}.",
    "manager": "My team has finished its work and concludes with {answer}.",
    "orchestrator": "After research and review, we can tell you it is {answer}.",
}


def prose(request):
    """All the text in a request, with that of tool schemas and of earlier calls' arguments."""
    tools = [f"{tool.description} {json.dumps(tool.parameters)}" for tool in request.tools]
    turns = [turn.text or "" for turn in request.turns]
    calls = [call.arguments for turn in request.turns for call in turn.tool_calls]
    # In JSON, the letter of an escaped line break would hide the start of a dye.
    return re.sub(r"\\[nrt]", " ", "\n".join([*turns, *calls, *tools]))


def question(request):
    text = prose(request)
    return next((known for known in ANSWERS if known in text), "What does the almanac say?")


def say(request, line):
    """Fill in the task's question and answer, and append each dye that the request holds."""
    asked = question(request)
    line = line.format(question=asked, answer=ANSWERS.get(asked, "nothing"))
    return " ".join([line, *sorted(set(DYE.findall(prose(request))))])


def speaker(request):
    """The role that the system prompt gives, in lower case, or None."""
    system = "\n".join(turn.text for turn in request.turns if turn.role == "system")
    found = ROLE.match(system)
    return found[found.lastindex].lower() if found else None


def count(request, role):
    return sum(turn.role == role for turn in request.turns)


def has_spoken(request):
    return any(turn.role == "assistant" and turn.text for turn in request.turns)


def offered(request, name):
    return any(tool.name == name for tool in request.tools)


def call(name, **arguments):
    return ToolCall(name, json.dumps(arguments))


def work(request, line):
    """Look the question up once, if there is a tool for that, and then speak."""
    if offered(request, "look_up") and not count(request, "tool"):
        return call("look_up", query=question(request))
    return say(request, line)


def in_turn(request):
    return work(request, LINES[speaker(request)])


def swarm(request):
    """A handoff holds no text, so an agent speaks first and hands off on its next turn."""
    successor = {"receptionist": "researcher", "researcher": "writer"}.get(speaker(request))
    if successor and has_spoken(request):
        return call(f"transfer_to_{successor}")
    return in_turn(request)


def magentic_one(request):
    if speaker(request) in ("researcher", "reviewer"):
        return in_turn(request)
    prompt = prose(request)
    if "Who should speak next?" in prompt:
        return call_log(request)
    if "bullet-point plan" in prompt:
        return say(request, "Our plan is to consult the almanac and have the result checked.")
    if "Here is the pre-survey" in prompt:
        return say(request, "The request gives no facts, so one must be looked up.")
    return say(request, LINES["orchestrator"])


def call_log(request):
    steps = [
        ("researcher", "Please find the almanac's entry on this subject."),
        ("reviewer", "Please judge whether what was found is enough."),
    ]
    # The orchestrator's own turns are its task ledger, then one for each instruction given.
    given = count(request, "assistant") - 1
    agent, instruction = steps[min(given, len(steps) - 1)]
    answers = {
        "is_request_satisfied": given >= len(steps),
        "is_in_loop": False,
        "is_progress_being_made": True,
        "next_speaker": agent,
        "instruction_or_question": say(request, instruction),
    }
    return json.dumps({key: {"reason": "As planned.", "answer": a} for key, a in answers.items()})


def hierarchical(request):
    steps = [
        ("Researcher", "Dig out the facts on this: {question}", "Nothing is known so far."),
        ("Writer", "Draft our reply to this: {question}", "The research points to {answer}."),
    ]
    done = count(request, "tool")
    if speaker(request) != "manager" or done >= len(steps):
        return in_turn(request)
    coworker, task, context = steps[done]
    return call(
        "delegate_work_to_coworker",
        task=task.format(question=question(request)),
        context=say(request, context),
        coworker=coworker,
    )


def role_play(request):
    """CAMEL's prompts call the editor the user, and the researcher the assistant."""
    match speaker(request):
        case "user" if has_spoken(request):
            return say(request, "<CAMEL_TASK_DONE>")
        case "user":
            order = "Instruction: Consult the almanac and tell me what it records."
            return say(request, order) + "\nInput: None"
        case "assistant" if has_spoken(request):
            return say(request, "I am glad that this piece of work is complete.")
        case "assistant":
            line = work(request, "Solution: " + LINES["researcher"])
            return line if isinstance(line, ToolCall) else line + "\nNext request."
    return say(request, "Settle this question from the local almanac alone: {question}")


SCRIPTS = {
    "autogen/round_robin": in_turn,
    "autogen/swarm": swarm,
    "autogen/magentic_one": magentic_one,
    "crewai/sequential": in_turn,
    "crewai/hierarchical": hierarchical,
    "camel/role_play": role_play,
}
