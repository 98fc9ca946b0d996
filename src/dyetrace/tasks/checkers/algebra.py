"""Compares two formulas with math-verify, in a worker process that can be killed.

A reply such as 9^9^9^9 hangs SymPy inside one C call. A thread cannot be stopped there, and
math-verify's own time-outs are signals, which only the main thread gets. A process can be ended.
"""

import atexit
import functools
import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from dyetrace.errors import Uncheckable

SECONDS = 10.0


class _Worker:
    """The worker process. It starts on first use, and restarts after a time-out kills it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, answer: str, result: str) -> bool | str:
        """Return whether the formulas are equal, or an error message."""
        verdict: bool | str | None = None
        try:
            if not self._process or self._process.poll() is not None:
                self._start()
            verdict = self._exchange([answer, result, SECONDS])
        finally:
            if verdict is None:  # Also after Ctrl-C, or the next question would get this verdict.
                self.stop()
        if verdict is None:
            return f"the reply's formula could not be worked out in {SECONDS:g} seconds"
        return verdict

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _start(self) -> None:
        self.stop()
        try:
            # -P keeps this folder, with its math.py, off the path. In a session of its own, the
            # worker does not die of the terminal's Ctrl-C, which would look like a time-out.
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("algebra_worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise Uncheckable(f"math-verify did not start ({error})") from error
        if (ready := self._exchange(None)) is not True:
            raise Uncheckable(f"math-verify did not start ({ready or 'its process ended'})")

    def _exchange(self, question: list[object] | None) -> bool | str | None:
        """Send a request, if any, and return the next reply, or `None` if the worker has exited."""
        assert self._process
        requests, replies = self._process.stdin, self._process.stdout
        assert requests
        assert replies
        if question:
            with suppress(BrokenPipeError):
                requests.write(json.dumps(question).encode() + b"\n")
                requests.flush()
        said: bool | str | None = json.loads(replies.readline() or b"null")
        return said


_worker = _Worker()
_lock = threading.Lock()
# A time-out is remembered too: agents repeat each other, and each repeat would cost it again.
_verdict = functools.lru_cache(maxsize=10_000)(_worker.ask)
atexit.register(_worker.stop)


def equivalent(answer: str, result: str) -> bool:
    """Whether a reply's result equals the answer. Both are LaTeX. May raise `Uncheckable`."""
    with _lock:
        verdict = _verdict(answer, result)
    if isinstance(verdict, str):
        raise Uncheckable(verdict)
    return verdict
