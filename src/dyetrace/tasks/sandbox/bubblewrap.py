"""Runs a program on this CPython inside bubblewrap. Linux only."""

import functools
import json
import math
import os
import platform
import re
import secrets
import selectors
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from dyetrace.errors import Uncheckable, describe
from dyetrace.tasks.sandbox import seccomp
from dyetrace.tasks.sandbox.interface import Caps, Program, Unsure

_DRIVER = Path(__file__).with_name("bubblewrap_driver.py")
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--hostname", "sandbox", "--chdir", "/"),
    *("--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"),
    *("--new-session", "--die-with-parent"),
)
_PYTHON = "/python/bin/python"
_ENVIRONMENT = {
    # With no /proc and no /etc, the loader and the interpreter must be told where they are.
    "LD_LIBRARY_PATH": "/python/lib",
    "LD_ORIGIN_PATH": "/python/bin",
    "PYTHONHOME": "/python",
    # The order of a set of strings must not change a verdict from one run to the next.
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
}
_FIND_LOCK = threading.Lock()


@dataclass(frozen=True, slots=True)
class Jail:
    """The command line and version of a bubblewrap that passed a trial run."""

    command: tuple[str, ...]
    version: str


def find() -> Jail | None:
    """Return a working bubblewrap, if any. It is tried once, since containers often block it."""
    with _FIND_LOCK:
        return _try(shutil.which("bwrap"))


@functools.cache
def _try(bwrap: str | None) -> Jail | None:
    if not bwrap or platform.machine() not in seccomp.MACHINES:
        return None
    try:
        named = subprocess.run([bwrap, "--version"], capture_output=True, text=True, check=True)
        version = named.stdout.strip().removeprefix("bubblewrap ")
        command = [bwrap, *_ISOLATION, *_mounts()]
        for name, value in _ENVIRONMENT.items():
            command += ["--setenv", name, value]
        jail = Jail(tuple(command), f"{version} with Python {platform.python_version()}")
        return jail if run(jail, ("import math",), Caps()) is True else None
    except (OSError, subprocess.CalledProcessError, Uncheckable):
        return None


def _mounts() -> list[str]:
    """Options for a read-only root that holds this interpreter, its libraries and nothing else."""
    executable = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    stdlib = Path(sysconfig.get_path("stdlib"))
    inside = f"/python/{sys.platlibdir}/{stdlib.name}"
    binds = {_PYTHON: str(executable), inside: str(stdlib)}
    binds |= _libraries([executable, *sorted(stdlib.glob("lib-dynload/*.so"))])
    options = [word for target, source in binds.items() for word in ("--ro-bind", source, target)]
    for packages in stdlib.glob("*-packages"):
        if not packages.is_symlink():  # A link leads nowhere in here.
            hidden = f"{inside}/{packages.name}"
            options += ["--tmpfs", hidden, "--remount-ro", hidden]
    return [*options, "--remount-ro", "/"]


def _libraries(binaries: list[Path]) -> dict[str, str]:
    """Each shared library that they load: its path inside, and its path on the host."""
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
    libraries = {}
    for name, path in re.findall(r"^\t(?:(\S+) => )?(/.+) \(0x\w+\)$", listing, re.M):
        wanted = Path(name or path)
        is_loader = wanted.is_absolute() and wanted.name.startswith("ld")
        libraries[str(wanted) if is_loader else f"/python/lib/{wanted.name}"] = path
    return libraries


def run(jail: Jail, program: Program, caps: Caps) -> bool | Unsure:
    """CPython's verdict. Raises `Uncheckable` if the sandbox or machine may be at fault."""
    token = secrets.token_hex(16)
    job = json.dumps([token, program, _limits(caps)]).encode()
    try:
        output, status = _launch(jail, job, caps)
    except (TimeoutError, subprocess.TimeoutExpired) as error:
        raise Uncheckable(
            f"The code had neither ended nor used its CPU time after {caps.wall_seconds:g} s. "
            "If the machine was overloaded, try again."
        ) from error
    except OSError as error:
        raise Uncheckable(f"Cannot start bubblewrap ({describe(error)}). Try again.") from error
    if status is None:
        return False
    match re.findall(rf"^{token} (\w+) ?(.*)$", output, re.M):
        case []:
            raise Uncheckable(f"Bubblewrap did not start ({output.strip()[-200:]}). Try again.")
        case [*_, ("finished", _)]:
            return True
        case [*_, ("lacks", what)]:
            return Unsure(
                f"The code needs {what}, which the sandbox lacks. "
                "Ask for answers that use the standard library alone, on one thread."
            )
    if status < 0 or status - 128 in (signal.SIGKILL, signal.SIGTERM):
        raise Uncheckable("The sandbox was killed, perhaps for want of memory. Try again.")
    return False


def _limits(caps: Caps) -> dict[str, tuple[int, int]]:
    seconds = math.ceil(caps.cpu_seconds)
    return {
        # The soft limit has a signal of its own, which tells it from a kill by someone else.
        "RLIMIT_CPU": (seconds, seconds + 1),
        "RLIMIT_AS": (caps.memory_bytes, caps.memory_bytes),
        "RLIMIT_NOFILE": (64, 64),
        "RLIMIT_FSIZE": (0, 0),
        "RLIMIT_CORE": (0, 0),
    }


def _launch(jail: Jail, job: bytes, caps: Caps) -> tuple[str, int | None]:
    """The output and the exit status. There is no status if it printed too much."""
    python = [_PYTHON, "-S", "-P", "-B", "-c", _DRIVER.read_text(encoding="utf-8")]
    deadline = time.monotonic() + caps.wall_seconds
    with (
        _file_of(job) as stdin,
        _file_of(seccomp.program(platform.machine())) as rules,
        subprocess.Popen(
            [*jail.command, "--seccomp", str(rules.fileno()), *python],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[rules.fileno()],
            env={},
            start_new_session=True,  # Or Ctrl-C would end it, and look like the program's doing.
        ) as process,
    ):
        assert process.stdout
        try:
            output = _read(process.stdout, caps.output_bytes, deadline)
            if len(output) > caps.output_bytes:
                return "", None
            return output.decode(errors="replace"), process.wait(deadline - time.monotonic())
        finally:
            process.kill()


def _read(pipe: IO[bytes], cap: int, deadline: float) -> bytearray:
    """Read until end of file, or until just over `cap` bytes."""
    output = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while len(output) <= cap:
            if not selector.select(deadline - time.monotonic()):
                raise TimeoutError
            if not (chunk := os.read(pipe.fileno(), 2**16)):
                break
            output += chunk
    return output


@contextmanager
def _file_of(data: bytes) -> Iterator[IO[bytes]]:
    """Yield a temporary file with the data. Unlike a pipe, it never blocks the writer."""
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file
