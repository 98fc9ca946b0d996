"""Runs a program in Monty, a pip-installable interpreter for a subset of Python with no I/O."""

import ast
import builtins
import math
import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass, replace

from dyetrace.errors import Uncheckable, describe
from dyetrace.reaper.client import Reaper
from dyetrace.tasks.sandbox import monty_differences, monty_subset, syntax
from dyetrace.tasks.sandbox.interface import Caps, Program, Unsure

HEADROOM = 3
"""Monty takes up to twice CPython's time, so a timeout counts only at this multiple of the cap."""

MARGIN = 10
"""Monty can also be the faster or the leaner, so a pass must stay this far below the caps."""

_DEPTH = 1000
_PLAIN = "NoneType|bool|int|float|str|list|tuple|dict"
# Failures that CPython would share. Any other may be something that Monty lacks.
_PROGRAM_ERROR = re.compile(
    rf"""(AssertionError|IndexError|KeyError|ZeroDivisionError|UnboundLocalError|SystemExit)\b
    | TimeoutError:\ feed\ time\ limit
    | MemoryError
    | ValueError:\ (invalid\ literal|could\ not\ convert|not\ enough\ values|too\ many\ values
        |math\ domain|.*\ (is\ empty|not\ in\ list|be\ zero|not\ found)$)
    | TypeError:\ ('(NoneType|bool|int|float)'\ object\ is\ not\ (iterable|subscriptable)
        |'({_PLAIN})'\ object\ is\ not\ callable
        |object\ of\ type\ '(NoneType|bool|int|float)'\ has\ no\ len
        |cannot\ unpack\ non-iterable\ (NoneType|bool|int|float)\ object
        |'(NoneType|float|str|list|tuple|dict)'\ object\ cannot\ be\ interpreted\ as\ an\ integer
        |\w+\ indices\ must\ be\ integers.*not\ '?(NoneType|float|str|list|tuple)
        |can\ only\ concatenate
        |unsupported\ operand.*'NoneType'
        |'[<>]=?'\ not\ supported.*'NoneType')""",
    re.X,
)


@dataclass(frozen=True, slots=True)
class _Failure:
    error: str
    depth: int


def run(program: Program, caps: Caps) -> bool | Unsure:
    """Return Monty's verdict if CPython would give the same, or else `Unsure`."""
    try:
        outside = monty_subset.outside(program)
        if not outside and _passes_with_margin(program, caps):
            return True
    except RecursionError:  # Raised by our own analysis of the code.
        outside = "expressions that are nested too deeply"
    tree = syntax.parse_all(program)
    failure = _failure(program, replace(caps, cpu_seconds=caps.cpu_seconds * HEADROOM), _DEPTH)
    doubt: str | None
    if failure is None:
        cause = f"it uses {outside}" if outside else "it nears a cap, or rests on how Monty differs"
        doubt = f"it passes, but might not on CPython, since {cause}"
    elif _is_program_error(failure, tree):
        by_assertion = failure.error.startswith("AssertionError")
        doubt = monty_differences.may_fail_wrongly(tree, by_assertion=by_assertion)
    else:
        doubt = failure.error[:200]
    return Unsure(doubt) if doubt else False


def _passes_with_margin(program: Program, caps: Caps) -> bool:
    tight = replace(
        caps,
        cpu_seconds=caps.cpu_seconds / MARGIN,
        memory_bytes=caps.memory_bytes // MARGIN,
        output_bytes=caps.output_bytes // MARGIN,
    )
    return _failure(monty_subset.with_checks(program), tight, _DEPTH // 2) is None


def _failure(program: Program, caps: Caps, depth: int) -> _Failure | None:
    """Run a program, and return its error, or `None` if every source ran to its end."""
    import pydantic_monty as monty

    printed = monty.CollectString(caps.output_bytes)
    limits = monty.ResourceLimits(
        max_feed_duration_secs=caps.cpu_seconds,
        max_memory=caps.memory_bytes,
        max_recursion_depth=depth,
        max_total_sleep_secs=min(caps.cpu_seconds, caps.wall_seconds),
    )
    policy = monty.OSPolicy(random_start={"seed": 0}, sleep_system_max=math.inf)
    reaper = Reaper()  # A busy worker would not notice that dyetrace was killed.
    try:
        # A worker starts in milliseconds, so each program gets its own and none outlives a run.
        with (
            monty.Monty(
                max_processes=1,
                request_timeout=caps.wall_seconds,
                execution_clock="cpu" if sys.platform == "linux" else "wall",
            ) as pool,
            pool.checkout(limits=limits, os_policy=policy) as session,
            reaper.watching(pid) if (pid := session.worker_pid) else nullcontext(),
        ):
            for source in program:
                # The value of a last expression would be copied to the host.
                session.feed_run(f"{source}\nNone", print_callback=printed)
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        return _Failure(error.display("type-msg"), len(error.traceback()))
    except (monty.MontyError, OSError, RuntimeError) as error:
        raise Uncheckable(
            f"Monty broke down ({describe(error)}). Try again, or install bubblewrap (Linux)."
        ) from error
    finally:
        reaper.dismiss()
    return None


def _is_program_error(failure: _Failure, tree: ast.Module) -> bool:
    error = failure.error
    if found := re.match(r"NameError: name '(\w+)' is not defined", error):
        starred = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
        return not starred and not hasattr(builtins, found[1]) and not found[1].startswith("__")
    if found := re.match(rf"AttributeError: '({_PLAIN})' object has no attribute '(\w+)'", error):
        return not hasattr(getattr(builtins, found[1], None), found[2])
    if found := re.match(r"TypeError: (\w+)\(\) (missing|takes|got) ", error):
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        return any(function.name == found[1] for function in functions)
    if error.startswith("RecursionError"):
        return failure.depth >= _DEPTH  # Through `map` or a `key`, Monty gives up far sooner.
    return _PROGRAM_ERROR.match(error) is not None
