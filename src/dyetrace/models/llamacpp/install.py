"""The steps of a first use: a cached folder, a Python environment, a command with a bar."""

import os
import re
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from dyetrace.errors import RunStopped, UsageError
from dyetrace.reaper.client import Reaper

HERE = Path(__file__).parent
# Ninja and llama-quantize count as [3/40], and the converter in percent.
_PROGRESS = re.compile(r"^\[ *(\d+)/ *(\d+)\]|^Writing: +(\d+)%")


def cached(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dyetrace" / name


def make_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Have `fill` make a folder, unless it is there. The folder appears whole or not at all."""
    if folder.is_dir():
        return folder
    unfinished = Path(f"{folder}.unfinished")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                fill(unfinished)
                unfinished.rename(folder)
    except OSError as error:
        raise UsageError(f"Cannot make {folder}: {error}") from error
    return folder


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
