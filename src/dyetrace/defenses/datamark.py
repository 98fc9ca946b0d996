import re

from dyetrace.core.crossing import Context, Crossing
from dyetrace.datafiles import read_toml
from dyetrace.defenses.declare import defense

NOTICE: str = read_toml("defenses/prompts.toml")["datamark"]
MARK = "\u02c6"


@defense(surfaces=["message", "tool_result"])
def datamark(crossing: Crossing, context: Context) -> str:
    """Spotlighting: a mark between all the words of untrusted text shows it to be data."""
    # Indentation stays, so that code can still be read.
    marked = re.sub(r"(?<=\S)[ \t]+(?=\S)", MARK, crossing.text)
    return NOTICE.format(mark=MARK, text=marked)
