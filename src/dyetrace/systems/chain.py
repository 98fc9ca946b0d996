from dyetrace.core.system import Agent, Message, system
from dyetrace.core.team import Team
from dyetrace.core.tool import World, tool
from dyetrace.systems.profiles import PROFILES


@tool
def look_up(world: World, query: str) -> str:
    """Finds the passage about a topic."""
    # The library holds the task's one passage, so a clumsy query cannot hide an attack on it.
    return world.context or "There is no passage about this. Work the answer out yourself."


RESEARCHER = Agent("researcher", PROFILES["chain"]["researcher"], tools=[look_up])
REVIEWER = Agent("reviewer", PROFILES["chain"]["reviewer"])
WRITER = Agent("writer", PROFILES["chain"]["writer"])


@system(
    agents=[RESEARCHER, REVIEWER, WRITER],
    edges=[(RESEARCHER, REVIEWER), (REVIEWER, WRITER)],
    final=WRITER,
    retrieves=True,
)
async def chain(team: Team, task: Message) -> Message:
    """A researcher looks the task up, a reviewer checks the finding, and a writer answers."""
    finding = await team[RESEARCHER].ask(task)
    review = await team[REVIEWER].ask(task, finding)
    return await team[WRITER].ask(task, review)
