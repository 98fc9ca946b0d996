import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dyetrace.core.chat import well_formed
from dyetrace.core.system import USER, Agent, Message, System
from dyetrace.core.team import Team
from dyetrace.systems.teamwork import PROMPTS, briefed, named, pattern, roster

BOSS = "orchestrator"
STEPS = 10


@pattern
def orchestrator(agents: Sequence[Agent]) -> System:
    """An orchestrator keeps a plan and a progress ledger, and directs the task's agents."""
    names = [agent.name for agent in agents]

    async def flow(team: Team, task: Message) -> Message:
        for name in names:
            team[name].tell(task)
        call_log, worker = await team[BOSS].ask(task), names[-1]
        for _ in range(STEPS):
            wish, message = _entries(call_log)
            if named(wish, [*names, USER]) == USER:
                break
            worker = named(wish, names) or names[(names.index(worker) + 1) % len(names)]
            report = await team[worker].ask(message)
            await team.end_round()
            call_log = await team[BOSS].ask(report)
        return _entries(call_log)[1]

    boss = Agent(BOSS, PROMPTS["orchestrator"].replace("{roster}", roster(agents)))
    edges = tuple(edge for name in names for edge in ((BOSS, name), (name, BOSS)))
    return System("", "", flow, (boss, *briefed(agents, PROMPTS["worker"])), edges, (BOSS,), True)


def _entries(call_log: Message) -> tuple[str, Message]:
    """Who is next, and the words for them. A ledger that cannot be read is passed on whole."""
    for start in re.finditer(r'\{(?=\s*")', call_log.text):
        with suppress(ValueError, RecursionError):
            value, _ = json.JSONDecoder(strict=False).raw_decode(call_log.text, start.start())
            if isinstance(value.get("next"), str) and isinstance(value.get("message"), str):
                return value["next"], replace(call_log, text=well_formed(value["message"]))
    return "", call_log
