"""The host files that are mounted in bubblewrap: this interpreter and its libraries."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

PYTHON = "/python/bin/python"
# With no /proc and no /etc, the loader and the interpreter must be told where they are.
ENVIRONMENT = {
    "LD_LIBRARY_PATH": "/python/lib",
    "LD_ORIGIN_PATH": "/python/bin",
    "PYTHONHOME": "/python",
}


def arguments() -> list[str]:
    """Bubblewrap's options for a root that holds nothing else, and is read-only throughout."""
    executable = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    stdlib = Path(sysconfig.get_path("stdlib"))
    inside = f"/python/{sys.platlibdir}/{stdlib.name}"
    binds = {PYTHON: str(executable), inside: str(stdlib)}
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
