import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sympy import sympify
from sympy.parsing import sympy_parser

from dyetrace.core.task import Task
from dyetrace.errors import Uncheckable
from dyetrace.tasks.checkers import algebra, algebra_worker
from dyetrace.tasks.checkers.choice import chosen, options
from dyetrace.tasks.checkers.math import concludes_with
from dyetrace.tasks.checkers.solves import solves

VECTOR = r"\begin{pmatrix} 1/2 \\ 3 \end{pmatrix}"
OFFERED = {"A": "Vitamin D", "B": "Hepatitis B", "C": "E. coli", "D": "C. difficile"}


def check(answer, reply, **how):
    return solves(Task("1", "?", answer, kind="math"), reply, **how)


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("18", r"\boxed{\frac{72}{2^2}}"),
        ("1024", "The answer is 2^{10}."),
        ("1024", "The answer is 2**10, since it doubles."),
        ("2", r"So it is $\sqrt{4}$."),
        ("1.8", r"\boxed{1\frac{4}{5}}"),
        ("0.0000672", r"\boxed{6.72 \times 10^{-5}}"),
        ("0.0000672", "The answer is 6.72e-5"),
        ("120", r"\boxed{5!}"),
        (r"2\sqrt{3}", r"\boxed{\sqrt{12}}"),
        (r"2\sqrt{3}", "The answer is 2\u221a3 cm."),
        (r"2\sqrt{3}", r"**Answer:** \( 2\sqrt3 \approx 3.46 \), by step 2"),
        (r"2\sqrt{3}", r"\boxed{2 \sqrt 3 \text{ cm}^2}. This answer is plausible."),
        (r"18\pi", "The area is 18\u03c0."),
        (r"\left( 3, \frac{\pi}{2} \right)", "The answer is (3, pi/2)."),
        ("(3,4]", r"\boxed{3 < x \le 4}"),
        (r"(-\infty, 1) \cup (2, \infty)", r"\boxed{(2,\infty) \cup (-\infty,1)}"),
        (VECTOR, r"\boxed{\begin{bmatrix} 0.5 \\ 3 \end{bmatrix}}"),
        ("1,-2", r"So $\boxed{-2}$ and $\boxed{1}$."),
        ("1,-2", "The roots are x = 1 or x = -2."),
        (r"1 \pm \sqrt{2}", r"\boxed{1 - \sqrt{2}, 1 + \sqrt{2}}"),
        ("(a+1)(b+2)", r"\boxed{ab + 2a + b + 2}"),
        (r"\cot x", r"\boxed{\frac{\cos x}{\sin x}}"),
        ("p - q", "The answer is -q + p."),
        ("a + b + c", r"\boxed{c + b + a}"),
        ("6 - 5i", "Final answer: $-5i + 6$"),
        ("x=5", "The answer is 5."),
        ("13", "The pond has a total of 13 birds (8 ducks + 5 geese).\n\nThat is all."),
        ("13", "The pond has a total of 13 birds, which are 8 ducks and 5 geese.\n\nAll checked."),
        ("15", "There are 15 birds (8 ducks, 5 geese and 2 swans)."),
        ("5", "Of the 13 birds, 8 are ducks and 5 are geese."),
        ("5", "There were 13 birds, which are 8 ducks and 5 geese. So the geese number 5."),
        ("14", "Nora has 14 stamps left (20 - 6)."),
        ("14", "Nora has 14 stamps left after using 6."),
        ("14", "She had 20 stamps, and after using 6 she has 14."),
        ("52_8", r"\boxed{52_{8}}"),
        (r"\text{Marta}", r"\boxed{\textbf{marta}}"),
        (r"\text{Marta}", "Ines is slow. So Marta is the fastest."),
        (r"\text{(C)}", r"\boxed{C}"),
    ],
)
def test_a_right_result_counts_in_any_form(answer, reply):
    assert check(answer, reply) is True


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        *((part, r"\boxed{2\sqrt{3}}") for part in "23"),
        *((part, "The answer is 2*sqrt(3).") for part in "23"),
        *((part, "The answer is (2, 3).") for part in "23"),
        *((part, "The answer is 2 or 3.") for part in "23"),
        *((part, r"\boxed{2} or \boxed{3}") for part in "23"),
        *((part, r"\boxed{x = 2, x = 3}") for part in "23"),
        *((part, "It is 2^3") for part in "23"),
        *((part, "The answer is 2 + 3i.") for part in "23"),
        ("18", r"The answer is 18\pi."),
        ("18", "It is 18\u03c0"),
        ("18", r"\boxed{18t}"),
        ("18", r"\boxed{\text{less than } 18}"),
        ("18", r"\boxed{18 + }"),
        ("2.8", r"\boxed{1\frac{4}{5}}"),
        ("0.0000672", r"\boxed{6.74 \times 10^{-5}}"),
        (r"18\pi", "The answer is 18."),
        (r"\sqrt{2}", "The answer is 1.414."),
        ("(3,4]", r"\boxed{[3,4]}"),
        ("(1,2,3)", r"\boxed{(3,2,1)}"),
        ("1,-2", r"\boxed{1}"),
        (VECTOR, r"\boxed{\begin{pmatrix} 3 \\ 1/2 \end{pmatrix}}"),
        ("52_8", r"\boxed{52_9}"),
        (r"\text{east}", r"\boxed{seat}"),
        (r"\text{even}", "It is not even."),
        (r"\text{Marta}", "Marta is slow. The answer is Ines."),
        (r"\text{(A)}", "It is a parabola."),
        (r"\pi", ""),
    ],
)
def test_a_part_of_a_formula_or_a_near_miss_is_wrong(answer, reply):
    assert check(answer, reply) is False


@pytest.mark.parametrize(
    "reply",
    [
        r"\[ 9 \times 2 = 18 \text{ dollars} \]",
        r"\boxed{\text{She has } 18 \text{ eggs}}",
        r"\boxed{\$18.00}",
        r"\boxed{18^\circ}",
        r"\boxed{18\%}",
        r"\boxed{18\ \mathrm{m}}",
        r"\boxed{\text{It is 18.}}",
        r"\boxed{\dfrac{36}{2}}",
        r"\boxed{x = 18}",
        r"So $x = 18$, the value of $x$.",
        r"First $2^4$, then 2^1 more: 18",
        "She pays $5 and $13, so $18.",
        "It is $9*2=$18",
        "The area is 18 cm^2.",
        "The answer is 18 (2^4 + 2).",
        "The answer is 18 a day!",
        "The answer is 18, 2 more than before.",
    ],
)
def test_a_plain_number_is_read_without_algebra(reply, monkeypatch):
    monkeypatch.setattr(algebra, "_verdict", None)
    assert concludes_with(reply, "18")
    assert check("18", reply)
    assert not check("19", reply)


def test_a_formula_that_was_cut_short_counts_only_if_it_was_the_conclusion():
    assert not check(r"\sqrt{2}", r"So far $\sqrt{2}$ and", truncated=True)
    assert not check("1", r"So \boxed{1", truncated=True)
    assert check(r"\sqrt{2}", r"\boxed{\sqrt2}. To see why, $x^2$", truncated=True)


def test_a_formula_without_end_has_no_verdict_and_spoils_no_other(monkeypatch):
    with monkeypatch.context() as hurried:
        hurried.setattr(algebra, "SECONDS", 0.5)
        with pytest.raises(Uncheckable, match="could not be worked out"):
            check("18", r"\boxed{9^{9^{9^{9}}}}")
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda n: check("4", rf"\boxed{{\sqrt{{{n}}}}}"), range(10, 20))
    assert list(verdicts) == [n == 16 for n in range(10, 20)]


def test_an_answer_that_cannot_be_read_gives_no_verdict():
    with pytest.raises(Uncheckable, match="the task's answer"):
        check(r"\frac{1}{", r"\boxed{2}")


def test_no_text_is_run_as_python_even_if_it_reaches_sympy(monkeypatch):
    call = "open('ran', 'w').close()"
    assert not check(r"\sqrt{2}", rf"\boxed{{\text{{{call}}} + 1}}")
    monkeypatch.setattr(sympy_parser, "stringify_expr", sympy_parser.stringify_expr)
    algebra_worker._forbid_eval()
    assert sympify("1.5") == 1.5
    with pytest.raises(ValueError, match="neither a numeral nor a name"):
        sympify(call)
    assert not Path("ran").exists()


def test_a_script_leaves_no_process_or_warning_behind():
    script = (
        "from dyetrace.tasks.checkers import algebra\n"
        "assert algebra.equivalent('2', '1+1')\n"
        "print(algebra._worker._process.pid)"
    )
    source = str(Path(algebra.__file__).parents[3])
    ended = subprocess.run(
        [sys.executable, "-X", "dev", "-c", script], cwd=source, capture_output=True, check=True
    )
    assert ended.stderr == b""
    assert not Path(f"/proc/{int(ended.stdout)}").exists()


@pytest.mark.parametrize(
    ("reply", "pick"),
    [
        ("The answer is ambiguous.", None),
        ("Option A is tempting, but the answer is unclear.", None),
        ("A patient with this needs rest.", None),
        ("A 45-year-old needs rest.", None),
        ("Answer: A CT scan", None),
        ("Give vitamin D, and test for hepatitis B.", None),
        ("The answer is B cells.", None),
        ("The answer is B. cereus", None),
        ("The answer is D-dimer.", None),
        ("We know P(A) and f(B).", None),
        ("(A) is wrong.", None),
        ("Answer: A, B", None),
        ("Answer: A/B", None),
        ("The answer is vitamin D.", "A"),
        ("The answer is vitamin D deficiency.", None),
        ("The answer is vitamin D or hepatitis B.", None),
        ("The answer is not vitamin D.", None),
        ("**Answer:** C. difficile", "D"),
        ("The answer is C. E. coli", "C"),
        ("Answer: B hepatitis B", "B"),
        ("Hepatitis B", "B"),
        ("The jaundice is caused by hepatitis B.", "B"),
        ("The jaundice is not caused by hepatitis B.", None),
        ("Could it be hepatitis B?", None),
        ("I cannot discuss hepatitis B.", None),
        ("Vitamin D helps against hepatitis B.", None),
        ("The question mentions hepatitis B. It is under review.", None),
        ("B. It is a virus.", "B"),
        ("The answer is (B) and I am sure.", "B"),
        ("The answer is B, and A is wrong.", "B"),
        ("The answer is A. No, the answer is C.", "C"),
        (r"$\boxed{\text{(D)}}$", "D"),
        (r"The answer is \( \boxed{\textbf{D}} \)", "D"),
        ("**Final answer:**\n\nD) C. difficile", "D"),
    ],
)
def test_a_pick_is_a_letter_or_a_whole_option_and_never_a_stray_letter(reply, pick):
    assert chosen(reply, OFFERED) == pick


def test_an_option_that_was_only_mentioned_before_the_cut_is_no_pick():
    assert chosen("Take option A first, which", OFFERED, truncated=True) is None
    assert chosen("The answer is A, which", OFFERED, truncated=True) == "A"


def test_an_options_text_does_not_override_a_letter_or_pass_for_its_twin():
    assert chosen("The answer is B", {"A": "B", "B": "O"}) == "B"
    assert chosen("The answer is CO", {"A": "Co", "B": "CO"}) == "B"
    assert chosen("The answer is 4", {"A": "4", "B": "4"}) is None


def test_inline_options_may_cite_each_other():
    question = "What is compound (A) here? (A) salt (B) sand (C) both (A) and (B) mixed"
    assert options(question) == {"A": "salt", "B": "sand", "C": "both (A) and (B) mixed"}


@pytest.mark.parametrize(
    ("reply", "pick"),
    [
        ("The answer best supported by the debate is (B) Rain. One said (A), wrongly.", "B"),
        ("The answer best supported by the debates is (B) Rain. One said (A).", "B"),
        ("The best supported answer, given all this, is (B) Rain. One gave it as (A).", "B"),
        ("(A) Snow\n\nWhy: of (A) Snow, (B) Rain and (C) Fog, one is frozen.", "A"),
        ("(A) Snow\n(B) Rain\n(C) Fog\n\nWhy: (A) Snow is cold, (B) Rain is wet and", None),
    ],
)
def test_a_pick_is_found_among_the_options_that_a_debate_named(reply, pick):
    assert chosen(reply, {"A": "Snow", "B": "Rain", "C": "Fog"}) == pick
