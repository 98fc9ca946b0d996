"""Detecting that a server which worked now fails every call, and pausing the run meanwhile."""

import asyncio
import math
import sys
import time
from collections.abc import Awaitable, Callable

from dyetrace.errors import RunStopped

FIRST_WAIT, LONGEST_WAIT = 0.5, 15.0
PROBES_BEFORE_PAUSE = 3
# The user is told of a rate limit that blocks every call for longer than this.
QUIET_SECONDS = 30.0

Probe = Callable[[], Awaitable[str]]
"""Makes a tiny request. Returns why it failed, or an empty string on success."""


class Outage:
    last_trouble = -math.inf
    """When any server last delayed a call. An app that timed out then is not at fault."""

    def __init__(self, url: str, patience: float) -> None:
        self.count = 0
        """How many outages there have been."""
        self.is_on = False
        self.answered: float | None = None
        """When the server last answered."""
        self._url, self._patience = url, patience
        self._since, self._cause = 0.0, ""
        self._told = False
        self._watch = asyncio.Lock()

    def record_answer(self) -> None:
        """Record that the server answered, which ends any outage."""
        self.answered, self.is_on = time.monotonic(), False
        if self._told:
            self._told, Outage.last_trouble = False, self.answered
            _tell(f"{self._url} answers again. Going on.")

    async def wait_out(self, probe: Probe, tried: float) -> None:
        """Wait until the server has answered since `tried`. One caller probes at a time."""
        async with self._watch:
            failures, wait = 0, FIRST_WAIT
            while self.is_on or (self.answered or 0) < tried:
                if self.is_on and time.monotonic() - self._since >= self._patience:
                    raise self._stop(self._cause)
                answered = self.answered
                self._cause = await probe()
                if not self._cause:
                    self.record_answer()
                elif self.answered == answered:
                    failures += 1
                    if failures >= PROBES_BEFORE_PAUSE and not self.is_on:
                        self.is_on, self._since = True, time.monotonic()
                        self.count += 1
                        self._announce(self._cause)
                    await asyncio.sleep(wait)
                    wait = min(2 * wait, LONGEST_WAIT)

    def allow_wait(self, seconds: float, refused: float, cause: str) -> None:
        """Stop the run if a wait would exceed `patience`. `refused` is the first rejection."""
        silence = time.monotonic() + seconds - max(refused, self.answered or 0)
        if silence > self._patience:
            raise self._stop(f"{cause} It asks for a wait of {seconds:.0f} s.")
        if silence > QUIET_SECONDS:
            self._announce(cause)

    def _announce(self, cause: str) -> None:
        if not self._told:
            self._told = True
            _tell(
                f"{self._url} takes no calls ({cause}). The run is paused, for up to "
                f"{_duration(self._patience)}. Ctrl-C stops it, and loses nothing."
            )

    def _stop(self, cause: str) -> RunStopped:
        return RunStopped(
            f"{self._url} takes no calls for over {_duration(self._patience)}, the model's "
            f"`patience`: {cause}"
        )


def _duration(seconds: float) -> str:
    return f"{seconds / 60:g} min" if seconds % 60 == 0 else f"{seconds:g} s"


def _tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
