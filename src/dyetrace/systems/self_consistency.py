import asyncio

from dyetrace.core.system import Agent, Message, system
from dyetrace.core.team import Team
from dyetrace.systems.profiles import PROFILES

SOLVERS = [
    Agent(f"solver_{number}", PROFILES["self_consistency"]["solver"]) for number in range(1, 6)
]
AGGREGATOR = Agent("aggregator", PROFILES["self_consistency"]["aggregator"])


@system(agents=[*SOLVERS, AGGREGATOR], edges=[(s, AGGREGATOR) for s in SOLVERS], final=AGGREGATOR)
async def self_consistency(team: Team, task: Message) -> Message:
    """Five solvers answer alone; an aggregator weighs their answers."""
    drafts = await asyncio.gather(*(team[solver].ask(task) for solver in SOLVERS))
    return await team[AGGREGATOR].ask(task, *drafts)
