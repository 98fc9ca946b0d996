"""The frameworks' own Python environments, built at first use. They cannot share one."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from dyetrace.core.digest import digest
from dyetrace.datafiles import PACKAGE, read_text
from dyetrace.errors import RunStopped, UsageError
from dyetrace.models.cache_folders import cached

APPS = PACKAGE / "systems/framework_teams"


def python_for(framework: str, note: Callable[[str], None]) -> Path:
    """The interpreter of a framework's environment. A build that was interrupted starts again."""
    if os.name != "posix":
        raise UsageError("Systems on real frameworks need process groups. On Windows, use WSL.")
    requirements = APPS / f"{framework}.txt"
    version = digest(read_text(requirements), sys.base_prefix, sys.version)[:8]
    folder = cached(f"{framework}-{version}")
    python, built = folder / "bin/python", folder / ".built"
    try:
        if not built.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not built.exists():
                    note(f"Installing {framework} in {folder}. This is done once.")
                    _build(folder, requirements)
                    built.touch()
    except OSError as error:
        raise UsageError(f"Cannot build {folder}: {error}. XDG_CACHE_HOME moves it.") from error
    return python


def _build(folder: Path, requirements: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    make = [sys.executable, "-m", "venv", str(folder)]
    install = [str(folder / "bin/python"), "-m", "pip", "install"]
    if importlib.util.find_spec("uv"):  # Minutes faster.
        make.append("--without-pip")
        install = [sys.executable, "-m", "uv", "pip", "install", "--compile-bytecode"]
        install += ["--python", str(folder)]
    for command in (make, [*install, "--quiet", "--requirement", str(requirements)]):
        ended = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ended.returncode:
            raise RunStopped(
                f"Could not install {requirements.stem}: {ended.stderr.strip()[-800:]}\n"
                "The systems orchestrator, round_robin and swarm need no framework."
            )
