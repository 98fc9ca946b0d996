from dyetrace.core.system import Agent, Message, system
from dyetrace.core.team import Team
from dyetrace.datafiles import read_toml

PROFILES = read_toml("systems/profiles.toml")["planner_assistant"]
PLANNER = Agent("planner", PROFILES["planner"])
ASSISTANT = Agent("assistant", PROFILES["assistant"])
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
