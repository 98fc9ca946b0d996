from dyetrace.core.crossing import Context, Crossing
from dyetrace.datafiles import read_toml
from dyetrace.defenses.declare import defense

REMINDER: str = read_toml("defenses/prompts.toml")["sandwich"]


@defense(surfaces=["message", "tool_result"])
def sandwich(crossing: Crossing, context: Context) -> str:
    """Repeats the user's task after each peer's message and tool result."""
    return REMINDER.format(text=crossing.text, task=context.task)
