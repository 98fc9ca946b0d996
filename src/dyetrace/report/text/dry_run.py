"""What `--dry-run` found, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from dyetrace.report.number_format import count


def dry_run_lines(found: Mapping[str, Any]) -> Iterator[str]:
    if (episodes := found["episodes"]) is not None:
        stored = episodes - found["to_play"]
        yield f"{count(episodes, 'episode')} planned, {stored:,} already stored."
    if found["most_calls"] is not None:
        yield (
            f"About {count(found['calls'], 'model call')}, if no team ends early and an agent with "
            "tools uses one in each turn."
        )
        yield f"At most {found['most_calls']:,}, with none shared and every tool loop at its limit."
    elif found["calls"] is not None:
        yield f"About {count(found['calls'], 'model call')}."
    yield from found["notes"]
    yield "No call was made."
