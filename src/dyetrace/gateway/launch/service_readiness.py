"""Detecting whether a service has started, from /proc and its client's error."""

import re
from contextlib import suppress
from pathlib import Path

_LISTEN = "0A"
# What clients say of a service that is not ready. The numbers are curl's statuses, and HTTP's.
_NOT_READY = re.compile(r"refused|connect|unavailable|status (7|52|56)\b|\b50[23]\b", re.I)


def is_up(group: int, complaint: str) -> bool:
    """Whether the process group listens on a port, and `complaint` is not a connection error.

    It is false where there is no /proc, and for a service that runs in a container.
    """
    return not _NOT_READY.search(complaint) and bool(_listening_sockets() & _open_files(group))


def _listening_sockets() -> set[str]:
    tables = (table for name in ("tcp", "tcp6") if (table := Path("/proc/net", name)).exists())
    rows = (line.split() for table in tables for line in table.read_text().splitlines())
    return {f"socket:[{row[9]}]" for row in rows if row[3] == _LISTEN}


def _open_files(group: int) -> set[str]:
    files = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # A process may end at any time.
            if int((folder / "stat").read_bytes().rpartition(b")")[2].split()[2]) == group:
                files |= {str(link.readlink()) for link in (folder / "fd").iterdir()}
    return files
