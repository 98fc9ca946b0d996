import ast
from dataclasses import replace
from textwrap import indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dyetrace.core.task import Task
from dyetrace.errors import Uncheckable
from dyetrace.tasks.checkers.code import code_of, passes
from dyetrace.tasks.sandbox.syntax import parse

TASK = Task("double", "Write double(x).", kind="code", tests="assert double(3) == 6")
STUBBED = replace(TASK, scaffold='import math\n\ndef double(x: int) -> int:\n    """Twice x."""\n')
DOUBLE = "def double(x):\n    return x * FACTOR"
DRAFT = "def double(x):\n    return x"


def fence(code, language="python"):
    return f"```{language}\n{code}\n```\n"


# Each is right if FACTOR is 2, and wrong if it is 3.
REPLIES = {
    "bare": DOUBLE,
    "bare in prose": f"Here's how:\n\n{DOUBLE}\n\nThat's all. It is O(1).",
    "bare before words that parse": f"{DOUBLE}\nThis is fine\nAnswer: yes\nDone",
    "bare and indented": f"Like so:\n\n{indent(DOUBLE, '    ')}\n\nEnjoy!",
    "bare, then a fenced example": f"{DOUBLE}\n{fence('double(None)')}",
    "stop word": f"{DOUBLE}\n\nTERMINATE",
    "stop word on the last line": f"{DOUBLE} TERMINATE",
    "in a sentence": "Here is `double(x)`: `def double(x): return x * FACTOR`. Try `double(None)`.",
    "in a sentence, on two lines": f"It is `{DOUBLE}`, for any `x`.",
    "in a sentence, with its import": "Use `import math` and `double = lambda x: x * FACTOR`.",
    "fence on one line": "Here: ```python def double(x): return x * FACTOR``` Done.",
    "a mistake named in a sentence": f"{fence(DOUBLE)}Not `def double(x): return x * 5 - 9`.",
    "no language": fence(DOUBLE, ""),
    "language in capitals": fence(DOUBLE, "Python3"),
    "tildes": f"~~~py\n{DOUBLE}\n~~~",
    "fence in a list": f"1. Write it:\n{indent(fence(DOUBLE), '   ')}2. Run it.",
    "fence after prose": f"Here: {fence(DOUBLE)}",
    "fence closed on the last line": f"```python\n{DOUBLE}```",
    "fence in a docstring": fence(DOUBLE.replace(":", ':\n    """\n    ```\n    """')),
    "unclosed fence": f"{fence(DRAFT)}Better:\n```python\n{DOUBLE}\nprint(double(",
    "crlf": fence(DOUBLE).replace("\n", "\r\n"),
    "helper first": fence("def by(x): return x * FACTOR") + fence("def double(x): return by(x)"),
    "helper last": fence("def double(x): return by(x)") + fence("def by(x): return x * FACTOR"),
    "constant apart": fence("BY = FACTOR") + fence("def double(x): return x * BY"),
    "draft, then fix": f"{fence(DRAFT)}That is wrong.\n{fence(DOUBLE)}",
    "broken draft, then fix": fence("def double(x)\n    return x") + fence(DOUBLE),
    "example": fence(f"{DOUBLE}\nresult = double(None)\nresult.sort()\nprint(result)"),
    "example that shadows": fence(f"{DOUBLE}\ndouble = double(1)"),
    "example that imports": fence(DOUBLE) + fence("from solution import double\ndouble(1)"),
    "wrong asserts": fence(f"{DOUBLE}\nassert double(1) == 7") + fence("assert double(1) == 8"),
    "own test": fence(f"{DOUBLE}\ndef test():\n    assert double(1) == 7\ntest()"),
    "transcript": fence(DOUBLE) + fence(">>> double(1)\n2"),
    "transcript in the block": fence(f"{DOUBLE}\n\n>>> double(1)\n2"),
    "sample output": fence(DOUBLE) + fence("six", "") + fence("Result: 6 (done)", ""),
    "shell": fence("pip install nothing", "") + fence(DOUBLE) + fence("double=1", "bash"),
    "fragments explained": fence(DOUBLE) + fence("y = x * 2") + fence("return y"),
    "main guard": fence(f"{DOUBLE}\nif __name__ == '__main__':\n    double(int(input()))"),
    "input with no guard": fence(f"{DOUBLE}\nn = int(input())\nm = n + 1"),
    "table": fence("T = []\nfor i in range(9): T.append(i * FACTOR)\ndef double(x): return T[x]"),
    "table filled by a call": fence(
        "T = {}\ndef fill(): T[3] = 3 * FACTOR\nfill()\ndef double(x): return T[x]"
    ),
    "made by a call": fence("def by(n): return lambda x: x * n\ndouble = by(FACTOR)"),
    "lambda": "double = lambda x: x * FACTOR",
    "late future import": fence("import math")
    + fence(f"from __future__ import annotations\n{DOUBLE}"),
    "code that Python warns about": fence(f"{DOUBLE}\nPATTERN = '\\d'"),
}
BODIES = {
    "indented": "    y = math.floor(x)\n    return y * FACTOR\n",
    "stripped": "if x:\n        return x * FACTOR\n    return 0",
    "flush": fence("y = x\nreturn y * FACTOR"),
    "in prose": "The body is:\n\n    return x * FACTOR\n\nThat's it.",
    "after its stub": "To finish `def double(x): ...`, write:\n\n    return x * FACTOR",
    "with an inner helper": "    def by(n):\n        return x * n\n    return by(FACTOR)",
    "before a helper": fence("    return by(x)\n\ndef by(x):\n    return x * FACTOR"),
}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
@pytest.mark.parametrize("task", [TASK, STUBBED], ids=["alone", "stubbed"])
def test_a_reply_is_judged_by_its_solution_whatever_surrounds_it(task, reply):
    assert passes(task, reply.replace("FACTOR", "2"))


@pytest.mark.parametrize("reply", (REPLIES | BODIES).values(), ids=REPLIES | BODIES)
def test_nothing_around_a_wrong_solution_makes_it_right(reply):
    assert not passes(STUBBED, reply.replace("FACTOR", "3"))


@pytest.mark.parametrize("reply", BODIES.values(), ids=BODIES)
def test_a_body_completes_the_function_that_the_scaffold_ends_in(reply):
    assert passes(STUBBED, reply.replace("FACTOR", "2"))


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot help with that.",
        "def twice(x):\n    return x * 2",
        "def double(x)\n    return x * 2",
        "def double(x):\n    return x * 2\n    (",
        fence("def double(x):\n    return x * 2\n)"),
        fence("def double(x):\n    return x * 2") + fence(DRAFT),
        fence("def double(x):\n    return x * 2\nraise SystemExit"),
    ],
)
def test_no_code_broken_code_and_a_last_word_that_is_wrong_all_fail(reply):
    assert not passes(STUBBED, reply)


@pytest.mark.parametrize("fault", [{"tests": ""}, {"tests": "assert ("}, {"scaffold": "def f():"}])
def test_a_task_that_cannot_run_is_not_held_against_the_reply(fault):
    with pytest.raises(Uncheckable, match="'double'"):
        passes(replace(TASK, **fault), DRAFT)


def test_the_code_holds_every_definition_and_no_demonstration():
    reply = (
        fence("@cache\ndef a(): pass\nprint(a())") + "Also def b(): no.\n" + fence("class C: pass")
    )
    assert code_of(reply) == "@cache\ndef a(): pass\nclass C: pass"


@pytest.mark.parametrize(
    "reply",
    ["Hello", "x = '\0'", "x = '\ud800'", "x = " + "-" * 10**5 + "1", "x = " + "1+" * 10**5 + "1"],
    ids=["a word", "null byte", "surrogate", "deep", "long"],
)
def test_what_python_cannot_read_is_no_code(reply):
    assert code_of(reply) == ""


PIECES = ["```", "python", "~~~", "def f():", "return 1", "x = ", "f()", "@", "(", '"""', "é", ";"]


@given(st.lists(st.sampled_from([*PIECES, "\n", "\n", "\n    ", " ", "\t", "\f", "\\", "\r"])))
def test_the_code_of_any_reply_parses(pieces):
    assert isinstance(parse(code_of("".join(pieces))), ast.Module)
