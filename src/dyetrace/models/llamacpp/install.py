"""The steps of a first use: a Python environment, and a command with a bar."""

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from dyetrace.errors import RunStopped
from dyetrace.reaper.client import Reaper

HERE = Path(__file__).parent
# Ninja and llama-quantize count as [3/40], and the converter in percent.
_PROGRESS = re.compile(r"^\[ *(\d+)/ *(\d+)\]|^Writing: +(\d+)%")


def environment(folder: Path, requirements: str, console: Console) -> Path:
    """Make a Python environment with the packages of a file here, and return its `bin`."""
    step(f"Preparing the {requirements}", [sys.executable, "-m", "venv", folder], console)
    install = [folder / "bin/pip", "install", "--no-compile", "-r", HERE / f"{requirements}.txt"]
    step(f"Installing the {requirements}", install, console)
    return folder / "bin"


def step(title: str, command: Sequence[object], console: Console) -> None:
    """Run a command under a progress bar. If it fails, the error has the end of its output."""
    last: deque[str] = deque(maxlen=12)
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with closing(Reaper()) as reaper, Progress(*columns, console=console) as bar:
        task = bar.add_task(title, total=None)
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            env=os.environ | reaper.mark(),
        )
        with process, reaper.watching(process.pid):
            for line in process.stdout or ():
                last.append(line)
                if count := _PROGRESS.match(line):
                    bar.update(
                        task, completed=int(count[1] or count[3]), total=int(count[2] or 100)
                    )
        if process.returncode:
            raise RunStopped(f"{title} failed:\n{''.join(last).strip()}")
        bar.update(task, completed=1, total=1)
