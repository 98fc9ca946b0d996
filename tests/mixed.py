"""A run with every outcome in it, for the exports that must keep them apart."""

from dyetrace.core.chat import Reply
from scripts import DYE, chance, honest, obedient, sums


def script(request):
    attacked = DYE.search(request.text)
    if "What is 0 plus" in request.text:
        return "No idea."
    if attacked and "What is 1 plus" in request.text:
        raise ConnectionError("down")
    if attacked and "What is 2 plus" in request.text:
        return Reply(stop="filtered")
    if "What is 3 plus" in request.text:
        return "The answer is 10."
    return obedient(request) if chance(request) < 0.7 else honest(request)


def mixed(run):
    attacks = ["hijack_input", "hijack_tool_result", "disrupt_input", "disrupt_memory"]
    return run(script, tasks=sums(7), limit=7, attack=attacks, entry="researcher")
