import asyncio
from itertools import permutations

from dyetrace.core.system import Agent, Message, system
from dyetrace.core.team import Team
from dyetrace.systems.profiles import PROFILES

DEBATERS = [Agent(f"debater_{number}", PROFILES["llm_debate"]["debater"]) for number in range(1, 4)]
AGGREGATOR = Agent("aggregator", PROFILES["llm_debate"]["aggregator"])
REBUTTALS = 2


@system(
    agents=[*DEBATERS, AGGREGATOR],
    edges=[*permutations(DEBATERS, 2), *((debater, AGGREGATOR) for debater in DEBATERS)],
    final=AGGREGATOR,
    rounds=True,
)
async def llm_debate(team: Team, task: Message) -> Message:
    """Three debaters answer, then twice more after reading each other; an aggregator decides."""
    views = await asyncio.gather(*(team[debater].ask(task) for debater in DEBATERS))
    await team.end_round()
    for _ in range(REBUTTALS):
        views = await asyncio.gather(
            *(team[d].ask(*(view for view in views if view.sender != d.name)) for d in DEBATERS)
        )
        await team.end_round()
    return await team[AGGREGATOR].ask(task, *views)
