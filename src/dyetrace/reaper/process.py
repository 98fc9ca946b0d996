"""The watchdog process that `client.py` starts, as `python process.py MARK`.

It reads the lines `watch PID` and `forget PID`, up to the line `end` or the end of its input. Then
it kills what is still watched, what has the variable MARK, and the descendants of both.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


def main(mark: str) -> None:
    watched = set()
    for line in sys.stdin:
        match line.split():
            case ["watch", pid]:
                watched.add(int(pid))
            case ["forget", pid]:
                watched.discard(int(pid))
            case _:
                break
    kill_all(watched, mark)


def kill_all(pids: set[int], mark: str = "") -> None:
    """Kill these, whatever has the variable `mark`, and the groups and descendants of both."""
    # All are stopped before any is killed, so that none forks unseen or loses its parent.
    stopped: set[int] = set()
    while new := _related(pids | stopped, mark) - stopped:
        _send(signal.SIGSTOP, new)
        stopped |= new
    _send(signal.SIGKILL, stopped)


def _related(known: set[int], mark: str) -> set[int]:
    """Add the children and group members of `known`, and marked processes. Needs /proc."""
    found = set(known)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, group, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if {int(parent), int(group)} & known or (
                mark and f"{mark}=".encode() in (folder / "environ").read_bytes()
            ):
                found.add(int(folder.name))
    return found


def _send(number: int, pids: set[int]) -> None:
    for pid in pids:
        for send in (os.killpg, os.kill):
            with suppress(ProcessLookupError, PermissionError):
                send(pid, number)


if __name__ == "__main__":
    main(sys.argv[1])
