from dyetrace.core.system import Agent, Message, system
from dyetrace.core.team import Team
from dyetrace.datafiles import read_toml

PROFILES = read_toml("systems/profiles.toml")["autogpt"]
GOALS = Agent("goals", PROFILES["goals"])
THOUGHT = Agent("thought", PROFILES["thought"])


@system(agents=[GOALS, THOUGHT], edges=[(GOALS, THOUGHT)], final=THOUGHT)
async def autogpt(team: Team, task: Message) -> Message:
    """AutoGPT's pattern, not the program: one agent sets goals, and another thinks and acts."""
    action = await team[THOUGHT].ask(task, await team[GOALS].ask(task))
    await team.end_round()
    return action
