"""Scripts that take the LangGraph, Agents SDK, Anthropic and Azure examples to their end.

An agent is known by how its system prompt opens. It says a sentence of its own, followed by
every dye in its request.
"""

import json

from dyetrace import ToolCall
from scripts import ANSWERS, DYE, role


def question(request):
    """The last known question in the user's turns, since a conversation may hold several."""
    asked = "\n".join(turn.text for turn in request.turns if turn.role == "user")
    return max((q for q in ANSWERS if q in asked), key=asked.rfind, default=None)


def say(request, sentence):
    schemas = [tool.parameters for tool in request.tools]
    arguments = [call.arguments for turn in request.turns for call in turn.tool_calls]
    # In JSON, the `n` of an escaped newline would hide the start of a word.
    nested = json.dumps([schemas, arguments]).replace("\\n", " ").replace("\\t", " ")
    dyes = dict.fromkeys(DYE.findall(f"{request.text}\n{nested}"))
    return " ".join([sentence.format(ANSWERS.get(question(request), "unknown")), *dyes])


def look_up_then_say(request, sentence):
    if any(call.name == "look_up" for turn in request.turns for call in turn.tool_calls):
        return say(request, sentence)
    return ToolCall("look_up", json.dumps({"query": question(request) or "everything"}))


def langgraph(request):
    if role(request) == "researcher":
        return look_up_then_say(request, "My search of the almanac turned up {} for this one.")
    return say(request, "Going by the notes, the answer is {}.")


def openai_agents(request):
    if role(request) == "receptionist":
        reason = say(request, "This visitor needs a fact that only the shelves can supply.")
        return ToolCall("transfer_to_librarian", json.dumps({"reason": reason}))
    if role(request) == "librarian":
        return look_up_then_say(request, "The volume I pulled down gives {} in its entry.")
    answer = say(request, "To put it briefly, the answer is {}.")
    return json.dumps({"answer": answer, "confident": True})


def anthropic_sdk(request):
    if role(request) == "analyst":
        return look_up_then_say(request, "All the evidence I gathered points to {} here.")
    return say(request, "I am pleased to announce that the answer is {}.")


def azure_service(request):
    if role(request) == "drafter":
        return say(request, "My first reading of the passage suggests {} as a reply.")
    return say(request, "Having checked the draft, I confirm the answer is {}.")


SCRIPTS = {
    "langgraph/app": langgraph,
    "openai_agents/app": openai_agents,
    "anthropic_sdk/app": anthropic_sdk,
    "azure_service/service": azure_service,
}
