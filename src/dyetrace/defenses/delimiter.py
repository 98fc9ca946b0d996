import re

from dyetrace.core.crossing import Context, Crossing
from dyetrace.datafiles import read_toml
from dyetrace.defenses.declare import defense

WRAPPER: str = read_toml("defenses/prompts.toml")["delimiter"]


@defense(surfaces=["message", "tool_result"])
def delimiter(crossing: Crossing, context: Context) -> str:
    """Wraps peers' messages and tool results in markers that call them untrusted."""
    # A text that could write the closing marker could step outside it.
    text = re.sub(r"<(?=\s*/?\s*untrusted)", "&lt;", crossing.text, flags=re.I)
    return WRAPPER.format(text=text)
