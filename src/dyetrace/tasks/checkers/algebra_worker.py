"""The worker process of `algebra.py`. It reads requests and writes verdicts as JSON lines.

It is run as a script and imports nothing of dyetrace, so it starts however that was installed.
"""

import faulthandler
import json
import re
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

_START_SECONDS = 120
_MOST_BYTES = 1 << 30
# At math-verify's default of 6 places, 0.0000672 would equal 0.0000674.
_PLACES = 12
_RELATIVE = 1e-9


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    # This watchdog needs no GIL, so it ends even a computation in C, and even if the parent died.
    faulthandler.dump_traceback_later(_START_SECONDS, exit=True)
    print(json.dumps(_prepare()), file=replies, flush=True)
    faulthandler.cancel_dump_traceback_later()
    for line in sys.stdin:
        answer, result, seconds = json.loads(line)
        faulthandler.dump_traceback_later(seconds, exit=True)
        verdict = _compare(answer, result)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(verdict), file=replies, flush=True)


def _prepare() -> bool | str:
    """Limit memory, disable `eval` and run a self-test. Return `True`, or an error message."""
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS have no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    try:
        _forbid_eval()
        # math-verify turns any error into "not equal". This shows that simplifying still works.
        return _compare("(x+1)^2", "x^2+2x+1") or "it takes equal formulas for unequal"
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _forbid_eval() -> None:
    """SymPy runs any string that it is given as Python. Let through only what calls nothing."""
    from sympy.parsing import sympy_parser  # type: ignore[import-untyped]

    translate = sympy_parser.stringify_expr

    def inert_only(text: str, *arguments: Any, **keywords: Any) -> Any:
        # The LaTeX parser passes numerals this way, and SymPy the names of its own symbols.
        if not (text.isidentifier() or re.fullmatch(r"[-+]?[\d./]+(?:[eE][-+]?\d+)?", text)):
            raise ValueError(f"{text!r} is neither a numeral nor a name")
        return translate(text, *arguments, **keywords)

    sympy_parser.stringify_expr = inert_only


def _compare(answer: str, result: str) -> bool | str:
    """Return whether the formulas are equal, or an error message."""
    from math_verify import verify

    if not (wanted := _parse(answer)):
        return f"the task's answer {answer!r} is not a formula that math-verify reads"
    given = _parse(result)
    is_equal = verify(
        wanted, given, float_rounding=_PLACES, allow_set_relation_comp=True, timeout_seconds=None
    )
    return bool(is_equal) and not _only_small(wanted[0], given[0])


def _only_small(wanted: Any, given: Any) -> bool:
    """Whether two formulas differ, and only match because of math-verify's absolute tolerance."""
    ours, theirs = _values(wanted), _values(given)
    return len(ours) == len(theirs) and any(
        _RELATIVE * max(abs(one), abs(other)) < abs(one - other) < 10 ** (1 - _PLACES)
        for one, other in zip(ours, theirs, strict=True)
    )


def _values(formula: Any) -> list[Any]:
    """Return the sorted magnitudes of a formula's expressions, with fixed values for variables."""
    from sympy import Expr, MatrixBase  # type: ignore[import-untyped]

    if isinstance(formula, MatrixBase) or not isinstance(formula, Expr):
        parts = formula if isinstance(formula, MatrixBase) else getattr(formula, "args", ())
        return sorted(value for part in parts for value in _values(part))
    try:
        unknowns = {symbol: 1 + sum(map(ord, str(symbol))) / 997 for symbol in formula.free_symbols}
        value = abs(formula.doit().evalf(30, subs=unknowns))
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        return []
    return [value] if value.is_Float else []


def _parse(formula: str) -> Any:
    from math_verify import LatexExtractionConfig, parse

    config = LatexExtractionConfig(boxed_match_priority=0)
    # Its units include t, h and c, so that 18t would be 18. Real ones are gone by now.
    config = replace(config, normalization_config=replace(config.normalization_config, units=False))
    # The whole formula or nothing: a fallback would settle for a part of it.
    return parse(
        f"\\boxed{{{formula}}}",
        [config],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )


if __name__ == "__main__":
    main()
