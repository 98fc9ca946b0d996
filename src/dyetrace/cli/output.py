"""Results go to stdout, and everything else to stderr."""

import sys
from typing import TYPE_CHECKING, Any

from dyetrace.report.escape import for_terminal

if TYPE_CHECKING:
    from rich.console import RenderableType

GATE_FAILED, BAD_USAGE, INCOMPLETE, INTERRUPTED = 1, 2, 3, 130


def status(report: dict[str, Any]) -> int:
    """The exit status that a report calls for."""
    gate, experiment = report["gate"]["status"], report["experiment"]
    if gate == "failed":
        return GATE_FAILED
    return (
        INCOMPLETE if gate == "undecided" or experiment["unplayed"] or experiment["errors"] else 0
    )


def tell(words: str) -> None:
    print(for_terminal(words), file=sys.stderr)


def display(view: "RenderableType") -> None:
    from rich.console import Console

    from dyetrace.report.terminal import as_plain_text

    if (console := Console()).is_terminal:
        console.print(view)
    else:
        write(as_plain_text(view))


def write(text: str) -> None:
    """A character that stdout's encoding lacks is escaped, and costs no result."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
