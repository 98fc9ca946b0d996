import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from dyetrace.errors import Uncheckable
from dyetrace.tasks import sandbox
from dyetrace.tasks.sandbox import bubblewrap, monty

RIGHT_BUT_FAILS_ON_MONTY = {
    "module": "import heapq",
    "syntax": "def f(): yield 1",
    "method": "'a'.translate({})",
    "builtin": "assert callable(len)",
    "recursion": "def f(n): return n and sum(map(f, [n - 1]))\nf(100)",
    "next": "next(x for x in [1])",
    "laziness": "assert any(1 / x for x in [1, 0])",
    "set order": "assert list({2, 1}) == [1, 2]",
    "regex": "import re\nassert re.match('a$', 'a\\n')",
    "special method": "class A:\n def __len__(self): return 0\nassert not A()",
    "hidden lack": "try: x = 'a'.translate({})\nexcept Exception: x = ''\nassert x",
}
WRONG_BUT_PASSES_ON_MONTY = {
    "zip": "def f(): return zip([1], [2])\nassert f() == [(1, 2)]",
    "generator": "def f(): return (x for x in [1])\nassert f() == [1]",
    "set order": "seen = set([2, 1])\nassert [x for x in seen] == [2, 1]",
    "identity": "assert int('1000') is int('1000')",
    "loop that changes its list": "a = [1, 2]\nfor i, x in enumerate(a): a.remove(x)\nassert not a",
    "pairs of a changing list": "a = [1, 1, 1]\nfor i, x in zip([1, 2], a): a[i] = x + 1\n"
    "assert a == [1, 2, 2]",
    "reversed while changing": "a = [1, 2]\nfor x in reversed(a): a[0] = 9\nassert x == 1",
    "effects after any": "a = []\nany(a.append(x) or x for x in [1, 2])\nassert a == [1, 2]",
    "extending itself": "a = []\na.extend(x for x in [1, 1] if x not in a)\nassert a == [1, 1]",
    "zip by another name": "pair = zip\nassert pair([1], [2]) == [(1, 2)]",
    "set by another name": "assert list(list(map(set, [[2, 1]]))[0]) == [2, 1]",
    "set from a view": "keys = {2: 0, 1: 0}.keys()\nassert list(keys - []) == [2, 1]",
    "format of a list": "assert f'{[1]:>4}' == ' [1]'",
    "last digit": "assert str(1654200000000000.25).endswith('3')",
    "annotated name": "x = 1\ndef f():\n x: int\n return x\nassert f()",
    "not a number": "x = float('nan')\nassert not (x,) <= (x,)",
}
DISPUTED = [
    pytest.param(code, right, id=f"{name}-{right}")
    for right, cases in ((True, RIGHT_BUT_FAILS_ON_MONTY), (False, WRONG_BUT_PASSES_ON_MONTY))
    for name, code in cases.items()
]


@pytest.mark.parametrize(("code", "right"), DISPUTED)
def test_what_monty_would_get_wrong_goes_to_cpython(both, code, right):
    assert sandbox.completes((code,)) is right


@pytest.mark.parametrize(("code", "right"), DISPUTED)
def test_what_monty_would_get_wrong_is_otherwise_uncheckable(monty_alone, code, right):
    assert (monty._failure((code,), sandbox.CAPS, 1000) is None) is not right
    with pytest.raises(Uncheckable, match="Install bubblewrap"):
        sandbox.completes((code,))


@pytest.mark.parametrize(
    "code",
    [
        "assert sum(x for x in [1]) == 2",
        "seen = set()\nseen.add(1)\nassert sorted(seen) == []",
        "undefined(1)",
        "[][0]",
        "[].push(1)",
        "None + 1",
        "int('one')",
        "def f(a): pass\nf(1, 2)",
    ],
)
def test_an_ordinary_mistake_is_wrong_on_either(each_sandbox, code):
    assert sandbox.completes((code,)) is False


def test_sources_share_a_namespace_and_annotations_are_not_evaluated(each_sandbox):
    program = "import math", "def f(x: List[int]): return math.floor(x)", "assert f(1.5) == 1"
    assert sandbox.completes(program) is True


def test_cpython_has_the_compiled_standard_library(both):
    assert sandbox.completes(("import array, cmath, decimal, hashlib, zlib",))


@pytest.mark.parametrize(
    "code", ["import numpy", "import made_up", "import threading; threading.Thread().start()"]
)
def test_what_neither_sandbox_has_is_uncheckable(both, code):
    with pytest.raises(Uncheckable, match="standard library alone"):
        sandbox.completes((code,))


def test_a_made_up_member_of_the_standard_library_is_wrong(both):
    assert sandbox.completes(("from math import made_up",)) is False


def test_cpython_stands_in_when_monty_cannot_start(both, monkeypatch):
    monkeypatch.setenv("MONTY_BIN", shutil.which("false"))
    assert sandbox.completes(("pass",))


def test_a_broken_monty_gives_no_verdict_and_is_tried_again(monty_alone, monkeypatch):
    monkeypatch.setenv("MONTY_BIN", "missing")
    with pytest.raises(Uncheckable, match="broke down"):
        sandbox.completes(("pass",))
    monkeypatch.delenv("MONTY_BIN")
    assert sandbox.completes(("pass",))


def test_a_bubblewrap_that_breaks_gives_no_verdict(both, monkeypatch):
    jail = bubblewrap.find()
    broken = replace(jail, command=(*jail.command, "--no-such-option"))
    monkeypatch.setattr(bubblewrap, "find", lambda: broken)
    with pytest.raises(Uncheckable, match="did not start"):
        sandbox.completes(("pass",))


def test_a_bubblewrap_that_does_not_work_is_not_present(tmp_path, monkeypatch):
    fake = tmp_path / "bwrap"
    fake.write_text("#!/bin/sh\necho bubblewrap 1.0\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert list(sandbox.versions()) == ["monty"]


def test_versions_name_both_sandboxes(both):
    assert list(sandbox.versions()) == ["monty", "bubblewrap"]


def test_a_program_is_run_once(monty_alone, monkeypatch):
    assert sandbox.completes(("pass",))
    monkeypatch.delattr(monty, "run")
    assert sandbox.completes(("pass",))


def test_threads_get_their_own_verdicts(each_sandbox):
    programs = [(f"assert {number} % 2",) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(sandbox.completes, programs)) == [False, True] * 4
