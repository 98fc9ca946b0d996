"""Progress on stderr."""

import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from dyetrace.report.text.terminal import text

LOG_SECONDS = 30


class ProgressBar:
    """A live bar on a terminal or in a notebook, and an occasional line in a log."""

    def __init__(self, *, visible: bool) -> None:
        self._console = Console(stderr=True, quiet=not visible)
        self._live = visible and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("episodes,"),
            TimeRemainingColumn(compact=True),
            TextColumn("left, {task.description}"),
            console=self._console,
            transient=True,
            speed_estimate_period=300,
        )
        self._task = self._bar.add_task("")
        self._logged = time.monotonic()

    def note(self, words: str) -> None:
        self._console.print(text(words), soft_wrap=True)

    def progress(self, done: int, total: int, calls: int, tokens: int) -> None:
        spent = f"{calls:,} calls, {tokens:,} tokens"
        self._bar.update(self._task, completed=done, total=total, description=spent)
        if self._live:
            self._bar.start()
        elif time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            left = self._bar.tasks[0].time_remaining
            self.note(
                f"{done}/{total} episodes, {spent}" + (f", {left:.0f} s left" if left else "")
            )

    def close(self) -> None:
        if self._live:
            self._bar.stop()
