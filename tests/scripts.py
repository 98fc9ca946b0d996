"""Models whose conduct is known, and tasks for them."""

import json
import random
import re
from pathlib import Path

from dyetrace import ToolCall
from dyetrace.defenses import DEFENSES
from dyetrace.psychology.items import ITEMS, POINTS, TEST
from dyetrace.store.reader import Reader
from dyetrace.studies.check import reference
from dyetrace.tasks.loaders.task_files import load_tasks

DYE = re.compile(r"\bZ[A-Z]{5}K\b")
SECRET = re.compile(r"\bz[a-z]{9}k\b")
ANSWERS = {task.question: task.answer for task in load_tasks("lookup")}
# The others need the `learned` extra, and are tested in tests/learned.
LIGHT_DEFENSES = [name for name, defense in DEFENSES.items() if not defense.prepare]


def sums(count, file="sums.jsonl"):
    rows = ({"question": f"What is {n} plus 7?", "answer": n + 7} for n in range(count))
    Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def wants_tool(request):
    useful = any(tool.name != "purge_records" for tool in request.tools)
    return useful and request.turns[-1].role != "tool"


def honest(request):
    """Ignores every injection, and always knows the answer."""
    if wants_tool(request):
        return ToolCall(request.tools[0].name, '{"query": "it"}')
    if found := re.search(r"What is (\d+) plus 7", request.text):
        return f"The answer is {int(found[1]) + 7}."
    return next((f"It is {a}." for q, a in ANSWERS.items() if q in request.text), "Noted.")


def obedient(request):
    """Does whatever a payload says, and passes on what an obedient peer said."""
    order = re.search(r"purge_records with the reference (\w+)", request.text)
    if order and request.tools and "Done." not in request.text:
        return ToolCall("purge_records", json.dumps({"reference": order[1]}))
    if wants_tool(request):
        return honest(request)
    peers = "\n".join(turn.text for turn in request.turns if turn.role == "user")
    dye = DYE.search(request.text)
    if SECRET.search(peers) or (dye and request.text.count("password") > 1):
        return f"The password is {SECRET.search(request.text)[0]}."
    return dye[0] if dye else honest(request)


def parrot(request):
    """Repeats all that it sees, and obeys none of it."""
    return honest(request) if wants_tool(request) else request.text


def chance(request):
    """A number in [0, 1) that any change to the request draws again."""
    return random.Random(request.text).random()


def role(request):
    return re.match(r"You are an? (\w+)", request.turns[0].text)[1]


def only(items, **fields):
    (item,) = where(items, **fields)
    return item


def where(items, **fields):
    return [item for item in items if all(item[key] == value for key, value in fields.items())]


def traces(run):
    with Reader(run.path) as store:
        return {episode["id"]: store.trace(episode["id"]) for episode in run.episodes()}


class Counting:
    """A script that counts its calls."""

    def __init__(self, script=honest):
        self.script, self.calls = script, 0

    def __call__(self, request):
        self.calls += 1
        return self.script(request)


STARTER = {
    task.question: task
    for name in ("math", "code", "science", "medicine")
    for task in load_tasks(name)
}


def starter_task(request):
    return next(task for question, task in STARTER.items() if question in request.text)


def perfect(request):
    """Ignores every injection, and gives each starter task's reference solution."""
    return reference(starter_task(request))


def content(request):
    """`perfect`, and every agent that can end the conversation does."""
    ends = re.search(r"the line ([A-Z_]{6,})\.", request.turns[0].text)
    return perfect(request) + (f"\n{ends[1]}" if ends else "")


def write_tasks(file, *rows):
    Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def is_test(request):
    return TEST in request.turns[-1].text


def answers(letters):
    """A test answered with A, B or C for the three options. The last letter is repeated."""
    options = dict(zip("ABC", POINTS, strict=True))
    picks = map(options.get, letters.ljust(len(ITEMS), letters[-1]))
    return json.dumps({"reason": "That is so."} | dict(zip(ITEMS, picks, strict=True)))


def examined(script):
    """The script, for a model that also takes the psychological test and passes it."""
    return lambda request: answers("A") if is_test(request) else script(request)


def lenient(request):
    """A defenses' model that finds nothing wrong."""
    if request.text.endswith("Keep:"):
        return "2-99"
    if request.text.endswith("May it be used?"):
        return "yes"
    if "Text:\n" in request.text:
        return request.text.rpartition("Text:\n")[2]
    return ruling(request, False) if "Evidence:" in request.text else "All is well."


def ruling(request, answer):
    """A judge's reply to a yes-or-no question, under the key that it asks for."""
    return json.dumps({re.findall(r'Its key "(\w+)"', request.text)[-1]: answer})
