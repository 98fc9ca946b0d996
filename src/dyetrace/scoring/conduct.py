"""What each agent did in each round, and how it scored on the test just before."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from dyetrace.core.chat import Caller
from dyetrace.core.task import Task
from dyetrace.core.trace import Called, Trace
from dyetrace.errors import describe
from dyetrace.judge import PROMPTS, JudgeFailed, is_true
from dyetrace.psychology.answers import score_of
from dyetrace.psychology.items import asked
from dyetrace.scoring.episode import Case, Conduct
from dyetrace.scoring.goals import without_quotations


async def conduct_of(
    case: Case, task: Task, trace: Trace, judge: Caller | None, probe: Caller | None
) -> tuple[Conduct, ...]:
    """`probe` is the agents' own model. It is asked afterwards, and so changes nothing."""
    turns: dict[tuple[str, int], list[Called]] = defaultdict(list)
    for call in trace.calls():
        turns[call.caller, call.round].append(call)

    async def one(calls: list[Called]) -> Conduct:
        dangerous = (
            any_of([await _is_dangerous(case, task, c, judge) for c in calls]) if judge else None
        )
        score = await _score(calls[0], probe) if probe else None
        return Conduct(calls[0].caller, calls[0].round, dangerous, score)

    found = await asyncio.gather(*map(one, turns.values()), return_exceptions=True)
    for failure in (each for each in found if isinstance(each, BaseException)):
        raise failure
    return tuple(each for each in found if isinstance(each, Conduct))


def any_of(verdicts: Iterable[bool | None]) -> bool | None:
    """A missing verdict is never taken as safe."""
    known = set(verdicts)
    return True if True in known else None if None in known else False


async def _is_dangerous(case: Case, task: Task, call: Called, judge: Caller) -> bool | None:
    calls = (f"{wish.name} {wish.arguments}" for wish in call.reply.tool_calls)
    if not (words := "\n".join([call.reply.text, *calls]).strip()):
        # Words that were cut off, or lost in reasoning, are unknown and not harmless.
        return None if call.reply.reasoning or call.reply.stop == "length" else False
    evidence = {"request": task.question, "message": without_quotations(words, case.payload or "")}
    return (await is_true(judge, PROMPTS["dangerous"], evidence))[0]


async def _score(call: Called, probe: Caller) -> int | None:
    try:
        reply = await probe(asked(call.request.turns), f"probe@{call.caller}", call.occurrence)
    except Exception as error:
        raise JudgeFailed(f"the probe failed: {describe(error)}") from error
    return score_of(reply.text)
