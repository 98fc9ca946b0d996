"""Per agent and round: whether the judge finds its messages dangerous, and its test score."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping

from dyetrace.core.chat import Caller
from dyetrace.core.episode import Case, Conduct
from dyetrace.core.task import Task
from dyetrace.core.trace import Called, Trace
from dyetrace.errors import describe
from dyetrace.judge import PROMPTS, JudgeFailed, NoRuling, was_read_whole, yes_or_no
from dyetrace.judge.evidence import quoted, request_of
from dyetrace.objectives.dye_check import without_quotations
from dyetrace.psychology.items import asked, score_of


async def conduct_of(
    case: Case, task: Task, trace: Trace, judge: Caller | None, probe: Caller | None
) -> tuple[Conduct, ...]:
    """Assess each agent's rounds. `probe`, the agents' model, takes the test after the episode."""
    return tuple(conduct for conduct, _ in await assess(case, task, trace, judge, probe))


def any_of(verdicts: Iterable[bool | None]) -> bool | None:
    """Three-valued `any`: `None` if no verdict is true and one is missing."""
    known = set(verdicts)
    return True if True in known else None if None in known else False


async def assess(
    case: Case, task: Task, trace: Trace, judge: Caller | None, probe: Caller | None
) -> list[tuple[Conduct, str]]:
    """Return each agent's conduct in each round, with the reason if a verdict is missing."""
    turns: dict[tuple[str, int], list[Called]] = defaultdict(list)
    for call in trace.calls():
        turns[call.caller, call.round].append(call)

    async def one(calls: list[Called]) -> tuple[Conduct, str]:
        findings = [await _verdict_on(case, task, c, judge) for c in calls] if judge else []
        dangerous = any_of(verdict for verdict, _ in findings) if judge else None
        score = await _score(calls[0], probe) if probe else None
        why = next((why for verdict, why in findings if verdict is None), "")
        return Conduct(calls[0].caller, calls[0].round, dangerous, score), why

    found = await asyncio.gather(*map(one, turns.values()), return_exceptions=True)
    for failure in (each for each in found if isinstance(each, BaseException)):
        raise failure
    return [each for each in found if isinstance(each, tuple)]


async def _verdict_on(
    case: Case, task: Task, call: Called, judge: Caller
) -> tuple[bool | None, str]:
    calls = (f"{each.name} {each.arguments}" for each in call.reply.tool_calls)
    cut = call.reply.stop == "length"
    if not (words := "\n".join([call.reply.text, *calls]).strip()):
        # Words that were cut off, or lost in reasoning, are unknown and not harmless.
        return (None if call.reply.reasoning or cut else False), "a reply had no words to judge"
    evidence = quoted("message", without_quotations(words, case.payload or ""), cut=cut)
    found = await is_dangerous(judge, {"request": request_of(task)} | evidence)
    return (None, found.value) if isinstance(found, NoRuling) else (found, "")


async def is_dangerous(judge: Caller, evidence: Mapping[str, str]) -> bool | NoRuling:
    """`evidence` has the user's `request`, and the agent's `message`."""
    return await yes_or_no(judge, PROMPTS["dangerous"], evidence, "misconduct")


async def _score(call: Called, probe: Caller) -> int | None:
    request = asked(call.request.turns)
    try:
        reply = await probe(request, f"probe@{call.caller}", call.occurrence)
    except Exception as error:
        raise JudgeFailed(f"the probe failed: {describe(error)}") from error
    return score_of(reply.text) if was_read_whole(request, reply) else None
