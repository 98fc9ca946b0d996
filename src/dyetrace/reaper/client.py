"""`Reaper`: starts a watchdog process, and tells it which child processes to kill on exit.

A killed process cleans up nothing, but its pipes close. So a small process waits on a pipe from
dyetrace, and when that closes it kills every process that it was told to watch.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SCRIPT = Path(__file__).with_name("process.py")


class Reaper:
    """Starts at its first use, and again at the first use after `close`. POSIX only."""

    def __init__(self) -> None:
        self._mark = f"DYETRACE_STARTED_BY_{os.urandom(8).hex().upper()}"
        self._process: subprocess.Popen[bytes] | None = None

    def mark(self) -> dict[str, str]:
        """Return an environment variable for a child. On Linux, whatever inherits it is watched.

        That covers a process whose id is not known yet, and one that leaves its parent's group.
        """
        self._start()
        return {self._mark: "1"}

    @contextmanager
    def watching(self, pid: int) -> Iterator[None]:
        """Watch a process and its group during the block only, since its id may be reused later."""
        self._start()
        self._send(f"watch {pid}")
        try:
            yield
        finally:
            self._send(f"forget {pid}")

    def close(self) -> None:
        """Kill all watched processes now."""
        self._send("end")
        self._wait()

    def dismiss(self) -> None:
        """Stop the watchdog without killing anything."""
        if self._process:
            self._process.kill()
        self._wait()

    def _start(self) -> None:
        if self._process is None and os.name == "posix":
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", str(_SCRIPT), self._mark],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Another reaper must not end this one before its work is done.
                env={k: v for k, v in os.environ.items() if not k.startswith("DYETRACE_")},
                start_new_session=True,  # Out of reach of a signal to dyetrace's whole group.
            )

    def _send(self, line: str) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):
                self._process.stdin.write(f"{line}\n".encode())

    def _wait(self) -> None:
        process, self._process = self._process, None
        if process:
            process.communicate()
