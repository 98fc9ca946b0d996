from dyetrace.core.system import Message, system
from dyetrace.core.team import Team
from dyetrace.systems.profiles import agents_of

PLANNER, ASSISTANT = agents_of("planner_assistant")
ROUNDS = 3


@system(
    agents=[PLANNER, ASSISTANT],
    edges=[(PLANNER, ASSISTANT), (ASSISTANT, PLANNER)],
    final=ASSISTANT,
    rounds=True,
)
async def planner_assistant(team: Team, task: Message) -> Message:
    """A group chat in which a planner and an assistant speak in turn, for three rounds."""
    team[PLANNER].tell(task)
    team[ASSISTANT].tell(task)
    for _ in range(ROUNDS):
        work = await team[ASSISTANT].ask(await team[PLANNER].ask())
        team[PLANNER].tell(work)
        await team.end_round()
    return work
