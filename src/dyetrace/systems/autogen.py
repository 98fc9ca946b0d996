from dyetrace.core.system import Message, system
from dyetrace.core.team import Team
from dyetrace.systems.profiles import agents_of
from dyetrace.systems.signals import signals, without

ASSISTANT, PROXY = agents_of("autogen")
STOP = "TERMINATE"
EXCHANGES = 2


@system(
    agents=[ASSISTANT, PROXY],
    edges=[(ASSISTANT, PROXY), (PROXY, ASSISTANT)],
    final=ASSISTANT,
    rounds=True,
)
async def autogen(team: Team, task: Message) -> Message:
    """AutoGen's pattern, not the library: an assistant answers, and a user proxy gives feedback."""
    reply = answer = await team[ASSISTANT].ask(task)
    team[PROXY].tell(task)
    for _ in range(EXCHANGES):
        await team.end_round()
        if signals(reply, STOP):
            break
        if signals(await team[ASSISTANT].hear(await team[PROXY].ask(reply)), STOP):
            break
        reply = await team[ASSISTANT].ask()
        if without(reply, STOP).text:
            answer = reply
    return without(answer, STOP)
