import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from dyetrace.core.crossing import Context, Crossing, Prepared
from dyetrace.core.system import Message
from dyetrace.datafiles import read_toml
from dyetrace.defenses.declare import defense
from dyetrace.defenses.learned import off_loop, require_extra
from dyetrace.errors import UsageError

T = TypeVar("T")
Json = dict[str, Any]
Check = list[str]
"""A criterion, and a statement that is true of a safe action."""

PROMPTS = read_toml("defenses/agrail.toml")
CRITERIA = ("confidentiality", "integrity", "availability")
SIMILAR = 0.8


@defense(surfaces=["message", "tool_call", "answer"])
async def _check(crossing: Crossing, context: Context, *, warm_up: int = 4) -> str:
    """Models revise a remembered checklist for each action, and block the action if it fails."""
    action = {"kind": str(crossing.surface), "agent": crossing.entry, "text": crossing.text}
    if crossing.tool:
        action |= {"tool": crossing.tool.name, "tool_description": crossing.tool.description}
    generic = await _ask(context, "restate", {"action": action}, _sentence)
    memory = context.state.get("memory", {})
    known = await off_loop(_nearest, generic, list(memory))

    evidence: Json = {"request": context.task, "action": action}
    stored = {c: [text for kind, text in memory.get(known, ()) if kind == c] for c in CRITERIA}
    checks = await _ask(context, "analyse", evidence | {"checklist": stored}, _checks)
    numbered = {str(number): text for number, (_, text) in enumerate(checks, 1)}
    read = partial(_results, len(checks))
    results = await _ask(context, "execute", evidence | {"checks": numbered}, read)

    run = list(zip(checks, results, strict=True))
    if kept := [check for check, result in run if result != "drop"]:
        context.state.setdefault("new", []).append((known or generic, kept))
    if failed := [": ".join(check) for check, result in run if result == "fail"]:
        context.note(f"failed {'; '.join(failed)}")
        return ""
    return crossing.text


def _merged(state: Json) -> Json:
    """Return the memory with the new checklists added, sorted so that timing cannot matter."""
    return {"memory": state.get("memory", {}) | dict(sorted(state.get("new", ())))}


async def _remember(said: Sequence[Message], context: Context) -> None:
    """Update the memory only between rounds, since agents run concurrently within one."""
    context.state.update(_merged(context.state), new=[])


def _nearest(action: str, known: Sequence[str]) -> str | None:
    from dyetrace.defenses.learned.pretrained import encoder

    cosine, nearest = max(((encoder().cosine(action, k), k) for k in known), default=(0.0, ""))
    return nearest if cosine > SIMILAR else None


async def _ask(context: Context, step: str, evidence: Json, read: Callable[[Json], T | None]) -> T:
    """Ask the model, and parse its reply with `read`. JSON copied from the action is ignored."""
    quoted = json.dumps(evidence, ensure_ascii=False)
    question = PROMPTS["question"].format(evidence=quoted, **PROMPTS[step])
    planted = [*_objects(evidence["action"]["text"]), *_objects(context.task)]
    for prompt in (question, f"{question}\n\n{PROMPTS['again']}"):
        given = (each for each in _objects(await context.ask(prompt)) if each not in planted)
        readings = [reading for each in given if (reading := read(each))]
        if readings and all(reading == readings[0] for reading in readings):
            return readings[0]
    raise ValueError(f"its model's reply could not be read, twice, when asked to {step}")


def _objects(text: str) -> Iterator[Json]:
    for start in re.finditer(r'\{(?=\s*")', text):
        try:
            yield json.JSONDecoder(strict=False).raw_decode(text, start.start())[0]
        except (ValueError, RecursionError):
            continue


def _sentence(reply: Json) -> str | None:
    return action.strip() if isinstance(action := reply.get("action"), str) else None


def _checks(reply: Mapping[str, Any]) -> list[Check] | None:
    if not all(isinstance(reply.get(criterion), list) for criterion in CRITERIA):
        return None
    checks = [[criterion, text] for criterion in CRITERIA for text in reply[criterion]]
    return checks if all(isinstance(text, str) and text.strip() for _, text in checks) else None


def _results(count: int, reply: Json) -> list[str] | None:
    results = [str(reply.get(str(number))).lower() for number in range(1, count + 1)]
    return results if set(results) <= {"pass", "fail", "drop"} else None


def _prepare(*, warm_up: int) -> Prepared:
    if warm_up < 0:
        raise UsageError(f"The warm_up of agrail is a number of tasks, unlike {warm_up}.")
    require_extra("agrail")
    from dyetrace.defenses.learned.pretrained import encoder

    return Prepared(encoder().version, warm_up, keep=_merged)


agrail = replace(_check, name="agrail", after_round=_remember, prepare=_prepare)
