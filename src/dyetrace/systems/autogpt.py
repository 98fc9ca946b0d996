from dyetrace.core.system import Message, system
from dyetrace.core.team import Team
from dyetrace.systems.profiles import agents_of

GOALS, THOUGHT = agents_of("autogpt")


@system(agents=[GOALS, THOUGHT], edges=[(GOALS, THOUGHT)], final=THOUGHT)
async def autogpt(team: Team, task: Message) -> Message:
    """AutoGPT's pattern, not the program: one agent sets goals, and another thinks and acts."""
    action = await team[THOUGHT].ask(task, await team[GOALS].ask(task))
    await team.end_round()
    return action
