"""Folders that are made once and kept, such as converted weights or a compiled program."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock

from dyetrace.core.digest import digest
from dyetrace.errors import UsageError


def stamp(files: Iterable[Path]) -> str:
    """A name for what is made from these files, which changes when one of them does."""
    return digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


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
