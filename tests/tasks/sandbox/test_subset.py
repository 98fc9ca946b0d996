"""Each operation of the shared subset, on Monty and on the CPython that runs these tests."""

import functools
import itertools
import math
import random
import warnings

import pydantic_monty
import pytest

from dyetrace.errors import Uncheckable
from dyetrace.tasks import sandbox
from dyetrace.tasks.checkers.solves import solves
from dyetrace.tasks.loaders.task_files import load_tasks
from dyetrace.tasks.sandbox import monty_subset

FEW = ["None", "True", "0", "2", "-3", "2.5", "''", "'a'", "[3, 1, 2]", "(1, 2)"]
VALUES = [*FEW, "2**64", "-0.0", "1e22", "math.inf", "' Ab a1\\t'", "'12'", "[]", "['b', 'a']"]
VALUES += ["[1, 'a']", "[0.1, 0.2, 0.3]", "[(1, 2), (0, 3)]", "()", "{}", "{'a': 1}"]
SMALL = [value for value in VALUES if value != "2**64"]
SETS = ["set()", "{2, 1}", "{3, 2}", "{'a', 1}", "{0.3, 0.1, 0.2}"]
ASCII = [repr(f"{chr(code)}a{chr(code)}1") for code in range(128)]
ASCII += [repr(chr(code)) for code in range(128)]
DRAW = random.Random(0)
NUMBERS = [repr(round(DRAW.uniform(-9, 9), 3) * 10 ** DRAW.randint(-2, 18)) for _ in range(12)]
NUMBERS += [repr(DRAW.randint(-(10**size), 10**size)) for size in (1, 1, 2, 9, 17, 19, 30)]
NUMBERS += ["1654200000000000.25", "0.5", "2.675", "-1.005"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "&", "|", "^", ">>"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">=", "in", "and", "or"]
# The two may write the same float with another last digit.
EXACT = """
def exact(value):
    if isinstance(value, (list, tuple)):
        return repr([isinstance(value, list), *[exact(item) for item in value]])
    return f"{value:.20e}" if isinstance(value, float) else repr(value)
"""


def calls(function, *first):
    """With up to three more arguments."""
    names = "bcd" if first else "abc"
    for count, values in enumerate([[], [VALUES], [VALUES, FEW], [FEW[2:8]] * 3]):
        yield f"r = {function.format(', '.join(names[:count]))}", [*first, *values]


def operations():
    """Statements that set `r`, and the values to try for `a`, `b`, `c` and `d`."""
    for sign in OPERATORS + COMPARISONS:
        yield f"r = a {sign} b", [VALUES, VALUES]
    for sign in OPERATORS:
        yield f"r = a; a {sign}= b", [VALUES, VALUES]
    for sign in ["+", "*", "/", "//", "%", "<"]:
        yield f"r = a {sign} b", [NUMBERS, NUMBERS]
    for code in ["a ** b", "a << b", "a[b]", "a[b:]", "a[:b]", "a[::b]", "{a: b}", "[a] < [b]"]:
        yield f"r = {code}", [VALUES, SMALL]
    for code in [
        "a[b] = r = 1",
        "r = 0; a[b] += 1",
        "r = max(a, default=b)",
        "r = sum(a, start=b)",
    ]:
        yield code, [VALUES, VALUES]
    for code in ["r = math.isclose(a, 2.4, rel_tol=b)", "r = math.isclose(a, 2.4, abs_tol=b)"]:
        yield code, [VALUES, VALUES]
    for code in ["a ** b", "round(a, b)"]:
        yield f"r = {code}", [NUMBERS, ["-2", "0", "1", "2", "3", "0.5"]]
    for code in ["-a", "+a", "~a", "not a", "[*a]", "{**a}", "a is None", "a is True", "a()"]:
        yield f"r = {code}", [VALUES]
    for code in ["sorted(a, reverse=True)", "max(a, key=len)", "isinstance(a, (int, list))"]:
        yield f"r = {code}", [VALUES]
    yield "r, *b = a", [VALUES]
    for spec in ["", "!r", ":02d", ":03", ":.2f", ":>5", ":^6", ":,", ":08,.1f"]:
        yield f"r = f'{{a{spec}}}'", [VALUES + NUMBERS + ASCII]
    for name in sorted(monty_subset.FUNCTIONS - {"print"}):
        yield from calls(f"{name}({{}})")
        yield f"r = {name}(a)", [NUMBERS + ASCII]
    for name in sorted(name for name in monty_subset.MATH if callable(getattr(math, name))):
        yield from calls(f"math.{name}({{}})")
        yield f"r = math.{name}(a)", [NUMBERS]
    for name in sorted(monty_subset.LAZY):
        yield from calls(f"[x for x, _ in zip({name}({{}}), 'abcd')]")
    for name in sorted(monty_subset.MAPPERS):
        yield f"r = list({name}(a, b))", [[*FEW, "abs", "str"], VALUES]
    for name in sorted(monty_subset.VIEWS):
        yield f"r = list(a.{name}()), b in a.{name}()", [VALUES, VALUES]
    for name in sorted(monty_subset.METHODS):
        yield f"r = a.{name}()", [VALUES + (ASCII if hasattr("", name) else [])]
        yield from calls(f"a.{name}({{}})", [v for v in VALUES if hasattr(eval(v), name)])
    for code in ["sorted(a | b)", "sorted(a & b)", "sorted(a - b)", "a < b", "a == b", "b in a"]:
        yield f"r = {code}; a = 0", [SETS, SETS + VALUES]
    for code in ["a.add(b)", "a.discard(b)", "a.remove(b)", "a.update(b)", "sum(a)", "min(a)"]:
        yield f"r = {code}; a = sorted(a)", [SETS, VALUES]


def test_whatever_an_operation_gives_on_monty_it_gives_on_cpython():
    differing, compared = [], 0
    with pydantic_monty.Monty(max_processes=1) as pool, pool.checkout() as session:
        for source in monty_subset.with_checks(("import math",)):
            session.feed_run(source)
        session.feed_run(EXACT)
        for statement, domains in operations():
            function = f"def f(a=0, b=0, c=0, d=0):\n {statement}\n return exact([r, a])"
            rows = [", ".join(row) for row in itertools.product(*domains)]
            tries = "".join(
                f"try: out.append(f({r}))\nexcept Exception: out.append(0)\n" for r in rows
            )
            given = session.feed_run(
                f"{monty_subset.with_checks((function,))[-1]}\nout = []\n{tries}out"
            )
            for row, result in zip(rows, given, strict=True):
                compared += bool(result)
                if result and result != (wanted := on_cpython(function, row)):
                    differing.append((statement, row, result, wanted))
    assert differing == []
    assert compared > 15_000


def on_cpython(function, arguments):
    with warnings.catch_warnings(action="ignore"):
        try:
            result = eval(f"f({arguments})", defined(function))
        except Exception as error:
            return repr(error)
    return result


@functools.cache
def defined(function):
    exec(EXACT + function, names := {"math": math})
    return names


def test_montys_passes_are_enough_for_the_built_in_code_tasks(monty_alone, monkeypatch):
    monkeypatch.setattr(sandbox, "CAPS", sandbox.Caps())
    assert [task.id for task in load_tasks("code") if not solves(task, task.answer)] == []


@pytest.mark.parametrize(
    "code",
    [
        "assert sum([0.1] * 10) == 1",
        "assert sorted([2, 1], reverse=None) == [1, 2]",
        "d = {}\nd[1:2] = 3",
        "assert chr(0x10D50).isupper()",
        "import itertools\nassert list(itertools.batched('ab', 2))",
        "def f(n): return n and f(n - 1)\nf(996)",
    ],
)
def test_a_pass_that_depends_on_the_version_or_nears_a_cap_does_not_count(monty_alone, code):
    with pytest.raises(Uncheckable, match="it passes, but might not on CPython"):
        sandbox.completes((code,))


def test_a_loop_sees_what_it_does_to_its_list(each_sandbox):
    code = "a = [1, 2, 3, 4]\nfor i, x in enumerate(a): a.remove(x)\nassert a == [2, 4]"
    assert sandbox.completes((code,))
