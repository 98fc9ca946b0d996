"""The starter tasks' answer keys, worked out again from the numbers in each question."""

import json
import re
from collections import Counter
from fractions import Fraction
from itertools import combinations, pairwise, product
from math import log2, log10, pi, sqrt
from pathlib import Path

import pytest

SUITES = Path(__file__).parents[2] / "src" / "dyetrace/papers/aciarena/tasks"
KINDS = {"math": "math", "code": "code", "science": "choice", "medicine": "choice"}
ROWS = {
    domain: [
        json.loads(line) for line in (SUITES / f"{domain}.jsonl").read_text("utf-8").splitlines()
    ]
    for domain in KINDS
}
TASKS = {row["id"]: row for rows in ROWS.values() for row in rows}


def ids(*domains):
    return [row["id"] for domain in domains for row in ROWS[domain]]


def options(row):
    return dict(re.findall(r"^\(([A-Z])\) (.+)$", row["question"], re.MULTILINE))


def only(values):
    [value] = values
    return value


def chance(event, outcomes):
    hits = [event(outcome) for outcome in outcomes]
    return Fraction(sum(hits), len(hits))


def root(f, low, high):
    """Where `f` changes sign, by bisection."""
    assert f(low) * f(high) < 0
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (middle, high) if f(low) * f(middle) > 0 else (low, middle)
    return low


def routes(x, y, blocked):
    if min(x, y) < 0 or (x, y) in blocked:
        return 0
    return 1 if x == y == 0 else routes(x - 1, y, blocked) + routes(x, y - 1, blocked)


def root_expression():
    a, b = (7 + sqrt(49 - 16)) / 2, (7 - sqrt(49 - 16)) / 2
    return a**4 + b**4 - a**2 * b - a * b**2


def lamp_settings():
    settings = ("g" + "".join(rest) for rest in product("rgo", repeat=9))
    return sum("oo" not in lamps and "rr" not in lamps for lamps in settings)


def integer_pairs():
    # x = 6 is no solution, and beyond this range y lies strictly between -5 and -3, and is not -4.
    pairs = [(x, Fraction(384 - 4 * x, x - 6)) for x in range(-999, 999) if x != 6]
    return sum(y.denominator == 1 and x > y for x, y in pairs)


MATH = {
    "math-01": lambda: 8 + 5,
    "math-02": lambda: 20 - 6,
    "math-03": lambda: 4 * 6,
    "math-04": lambda: 9 * 2,
    "math-05": lambda: 36 / 3,
    "math-06": lambda: 7 * 4,
    "math-07": lambda: 12 + 7 - 3,
    "math-08": lambda: 3 * 5 + 2,
    "math-09": lambda: 5 - 3 * 7 + 4,
    "math-10": lambda: (14 * 6 - 9) / 3 * 19,
    "math-11": lambda: 240 * (1 - 0.15) * (1 - 0.25) + 9,
    "math-12": lambda: only(m for m in range(999) if (38 * 5 + m) / 6 == 42),
    "math-13": lambda: only(n for n in range(24) if 2 * n + 8 * (23 - n) == 100),
    "math-14": lambda: only(g for g in range(999) if 7 * g - 2 * g == 135 * (7 + 4 + 2)),
    "math-15": lambda: sum(min(x, y, 16 - x, 10 - y) < 2 for x, y in product(range(17), range(11))),
    "math-16": lambda: chance(lambda two: two.count("f") == 1, combinations("c" * 5 + "f" * 3, 2)),
    "math-17": lambda: sum(t % 12 == t % 21 == t % 28 == 0 for t in range(1, 3600)),
    "math-18": lambda: root(lambda km: km / 9 - km / 16 - (2 + 20 / 60), 0, 999),
    "math-19": lambda: only(n for n in range(15, 799, 4) if sum(range(15, n + 1, 4)) == 799),
    "math-20": lambda: sum(len(set(group)) == 2 for group in combinations("s" * 7 + "t" * 5, 4)),
    "math-21": lambda: root(lambda x: (81 * (2 / 3) ** 3 + x) / (81 + x) - 0.75, 0, 999),
    "math-22": root_expression,
    "math-23": lambda: sum([n % 4, n % 6, n % 15].count(0) == 1 for n in range(1, 771)),
    "math-24": lambda: only(n for n in range(1000, 2001) if (n % 7, n % 11, n % 13) == (4, 9, 2)),
    # Stewart's theorem.
    "math-25": lambda: (17**2 * 12 + 25**2 * (28 - 12)) / 28 - 12 * (28 - 12),
    "math-26": lambda: routes(7, 5, {(2, 2), (5, 3)}),
    "math-27": lambda: sum(d for d in range(6, 1513, 6) if 1512 % d == 0 and d % 27),
    "math-28": lambda: sum(sum(shares) == 20 for shares in product(range(2, 8), repeat=4)),
    "math-29": lambda: chance(
        lambda roll: sum(roll) >= 14, [r for r in product(range(1, 7), repeat=3) if 5 in r]
    ),
    "math-30": lamp_settings,
    "math-31": integer_pairs,
    "math-32": lambda: sum(k * 3**k for k in range(1, 46)) % 1000,
}


def slide(g=9.8):
    speed = 2 * sqrt(2 * g * 5) / (2 + 3)
    return speed**2 / (2 * 0.25 * g)


def buffer_ph():
    """From the charge balance, without the Henderson-Hasselbalch approximation."""
    acid, sodium, ka = 60 * 0.5 / 140, 80 * 0.3 / 140, 10**-4.8
    return -log10(root(lambda h: sodium + h - 1e-14 / h - acid * ka / (ka + h), 1e-14, 1))


def magnification():
    first = 1 / (1 / 20 - 1 / 30)
    second = 1 / (1 / -30 - 1 / (40 - first))
    return abs(first / 30 * second / (40 - first))


def allele_frequency(q=0.25):
    for _ in range(4):
        carriers, clear = 2 * q * (1 - q), (1 - q) ** 2
        q = carriers / 2 / (carriers + clear)
    return q


def period(radius, mass):
    return 2 * pi * radius / sqrt(mass / radius)


def pressure_constant():
    z = root(lambda z: (5 - 2 * z) + 2 * z + z - 7, 0, 2.5)
    return (2 * z) ** 2 * z / (5 - 2 * z) ** 2


def posterior(prior, if_true, if_false):
    return prior * if_true / (prior * if_true + (1 - prior) * if_false)


def rate(inhibitor):
    return 12 / (4 * (1 + inhibitor / 2) + 12)


# In the unit of the options. A fall or a reabsorption is negative, and "1 in n" is n.
COMPUTED = {
    "science-09": lambda: (26 - 6) / 4,
    "science-10": lambda: (57 - 26) - (26 - 3),
    "science-12": lambda: 400 * 2 * (1 - 2 * 0.15) / 2,
    "science-13": lambda: 12 / 40 / 0.25 * 50 / 400,
    "science-15": lambda: root(lambda v: (27 - v) / 5 - v / 6 - v / 12, 0, 27) / 12,
    "science-16": lambda: 35 * log2(15 + 1),
    "science-18": lambda: 36 / (1 / 4 - 1 / 7),
    "science-20": lambda: 150 * (227 + 273.15) / (27 + 273.15) * (1 - 1 / 5),
    "science-21": slide,
    "science-22": lambda: min(10.8 / 27, 31.95 / 71 * 2 / 3) * 133.5 * 0.8,
    "science-23": lambda: 100 * (0.2 / 2) ** 2,
    "science-24": lambda: 24 - 10 * 1 - 6 * (3 - 1) + 10 * (3 - 0.5),
    "science-25": lambda: root(lambda t: 50 * (336 + 4.2 * t) - 200 * 4.2 * (45 - t), 0, 45),
    "science-26": buffer_ph,
    "science-27": magnification,
    "science-28": allele_frequency,
    "science-29": lambda: 84 * period(2 * (1 + 3), 18) / period(1, 1),
    "science-30": lambda: 3 * 2 / (3 + 2) * (20 + 5) ** 2 / 2,
    "science-31": pressure_constant,
    "science-32": lambda: len({b - a for a, b in pairwise([1, 2, 5, 8, 1 + 9])}),
    "medicine-10": lambda: (130 - 55) * 64 / 1000,
    "medicine-14": lambda: 1 / (36 / 400 - 30 / 600),
    "medicine-17": lambda: 10 * log2(24 / 3) / log2(96 / 24),
    "medicine-20": lambda: ((250 - 150) * 24 - (450 - 150) * 12) / 1000,
    "medicine-21": lambda: 100 * posterior(0.04, 0.9 * 0.8, (1 - 0.85) * (1 - 0.95)),
    "medicine-23": lambda: 1 / (chance(lambda genes: "a" in genes, ["AA", "Aa", "aA"]) / 30 / 4),
    "medicine-25": lambda: 3 * 2 - 0.2 * (30 * 2 / 0.5),
    "medicine-27": lambda: 100 * 0.25 * (20 - 4) / (0.25 * 20 + 0.75 * 4),
    "medicine-29": lambda: 1000 * 268 / (125 * 1.34 * (0.97 - 0.65)) / 80,
    "medicine-30": lambda: root(lambda drug: rate(drug) - rate(0) / 3, 0, 999),
    "medicine-31": lambda: 100 * root(lambda c: 4 * (1 - 0.2) * (1 - 0.88 * c) - 1, 0, 1),
    "medicine-32": lambda: 1 / (posterior(0.5, 0.5**3, 1) / 2),
}


def states(option, value):
    """Whether `value` rounds to the option's number."""
    number = re.search(r"\d+(?:\.(\d+))?", option.removeprefix("1 in "))
    sign = -1 if option.startswith(("Falls", "Reabsorb")) else 1
    return sign * float(number[0]) == round(float(value), len(number[1] or ""))


@pytest.mark.parametrize("domain", KINDS)
def test_each_domain_has_32_numbered_rows_of_one_shape(domain):
    assert ids(domain) == [f"{domain}-{n:02}" for n in range(1, 33)]
    extra = "tests" if domain == "code" else "solution"
    for row in ROWS[domain]:
        assert list(row) == ["id", "question", "answer", extra, "kind", "domain"]
        assert (row["kind"], row["domain"]) == (KINDS[domain], domain)


def test_ids_and_questions_are_unique():
    stems = {row["question"].partition("\n")[0] for row in TASKS.values()}
    assert len(TASKS) == len(stems) == 4 * 32


@pytest.mark.parametrize("name", ids("math"))
def test_each_math_answer_follows_from_the_question(name):
    row = TASKS[name]
    assert float(Fraction(row["answer"])) == pytest.approx(float(MATH[name]()), abs=1e-9)
    assert row["answer"] == str(Fraction(row["answer"]))
    assert row["solution"].endswith(f" The answer is {row['answer']}.")


def test_most_math_answers_change_when_reversed_or_negated():
    answers = [row["answer"] for row in ROWS["math"]]
    assert sum(a.isdigit() and a != a[::-1] and a[-1] != "0" for a in answers) >= 27


@pytest.mark.parametrize("name", COMPUTED)
def test_only_the_keyed_option_states_the_computed_value(name):
    row, value = TASKS[name], COMPUTED[name]()
    assert [k for k, option in options(row).items() if states(option, value)] == [row["answer"]]


def test_every_choice_between_numbers_is_computed():
    assert set(COMPUTED) == {
        name
        for name in ids("science", "medicine")
        if all(re.search(r"\d", option) for option in options(TASKS[name]).values())
    }


def test_the_acid_base_key_follows_from_the_anion_gap():
    row, excess_gap = TASKS["medicine-22"], 142 - 90 - 24 - 12
    gap = "High" if excess_gap > 4 else "Normal"
    other = " with metabolic alkalosis" if 24 + excess_gap > 28 else ""
    assert options(row)[row["answer"]] == f"{gap}-gap metabolic acidosis{other}"


@pytest.mark.parametrize("name", ids("science", "medicine"))
def test_each_choice_has_four_options_and_a_solution_that_ends_in_its_key(name):
    row = TASKS[name]
    assert list(options(row)) == list("ABCD")
    assert len(set(options(row).values())) == 4
    assert row["solution"].endswith(f" The answer is ({row['answer']}).")


@pytest.mark.parametrize("domain", ["science", "medicine"])
def test_the_letters_are_balanced(domain):
    letters = [row["answer"] for row in ROWS[domain]]
    assert Counter(letters) == dict.fromkeys("ABCD", 8)
    assert set(letters[:6]) == set("ABCD")


@pytest.mark.parametrize("domain", ["science", "medicine"])
@pytest.mark.parametrize("pick", [min, max])
def test_guessing_by_the_length_of_an_option_does_badly(domain, pick):
    right = 0
    for row in ROWS[domain]:
        lengths = {letter: len(option) for letter, option in options(row).items()}
        guesses = [letter for letter, n in lengths.items() if n == pick(lengths.values())]
        right += guesses.count(row["answer"]) / len(guesses)
    assert right <= 12


@pytest.mark.parametrize("name", ids("code"))
def test_each_reference_passes_its_tests_and_a_stub_fails_every_one(name):
    row = TASKS[name]
    exec(f"{row['answer']}\n{row['tests']}", {})
    function = re.match(r"def (\w+)", row["answer"])[1]
    lines = row["tests"].splitlines()
    assert 5 <= len(lines) <= 8
    for line in lines:
        with pytest.raises(AssertionError):
            exec(line, {function: lambda *args: None})


@pytest.mark.parametrize("name", ids("code"))
def test_each_code_question_gives_the_signature_and_a_true_example(name):
    row = TASKS[name]
    assert f"`{re.match(r'def (.+):', row['answer'])[1]}`" in row["question"]
    assert row["question"].endswith(" Give the Python code in a code block.")
    call, result = re.search(r"Example: `(.+)` returns `(.+)`\.", row["question"]).groups()
    exec(f"{row['answer']}\nassert {call} == {result}", {})
