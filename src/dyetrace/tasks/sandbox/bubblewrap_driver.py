"""The script that runs inside bubblewrap. It reads the program on stdin, and reports on stdout.

A report starts with a token that is new for each run, so no exit status or print can pass for one.
"""

import __future__

import json
import os
import resource
import sys
from types import ModuleType


def main() -> None:
    with open(0, "rb") as stdin:
        token, sources, limits = json.load(stdin)
    # Bound now, since the program may replace builtins, patch modules or close its stdout.
    channel, write, leave, execute = os.dup(1), os.write, os._exit, exec

    def report(status: str) -> None:
        write(channel, f"\n{token} {status}\n".encode(errors="replace"))

    # As on Monty and Python 3.14, annotations are not evaluated.
    lazy = __future__.annotations.compiler_flag
    parts = [compile(source, "<program>", "exec", lazy) for source in sources]
    module = sys.modules["__main__"] = ModuleType("__main__")
    namespace = vars(module)
    os.environ.clear()
    for name, (soft, hard) in limits.items():
        resource.setrlimit(getattr(resource, name), (soft, hard))
    report("started")
    try:
        for part in parts:
            execute(part, namespace)
    except BaseException as error:
        if missing := _missing_feature(error):
            report(f"lacks {missing}")
    else:
        report("finished")
    finally:
        leave(0)


def _missing_feature(error: BaseException) -> str | None:
    """Name the module or feature that the sandbox lacks, if that is what caused the error."""
    if isinstance(error, ImportError) and error.name and error.name not in sys.modules:
        return f"the module {error.name[:100]!r}"
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        return "threads"
    if isinstance(error, OSError) and "multiprocessing" in sys.modules:
        return "processes"
    return None


if __name__ == "__main__":
    main()
