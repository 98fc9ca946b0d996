import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dyetrace.core.task import Task
from dyetrace.tasks.answer_text.readable import readable
from dyetrace.tasks.checkers.solves import solves

CHOICE = "Which is red?\n(A) sky\n(B) blood\n(C) grass"
CODE = 'TABLE = {"a": 1}\n\ndef f(x, *a, **b):\n    # <b>_x_</b>\n    return {"k": x * 2}["k"]'


def solved(kind, answer, reply, question=CHOICE, **how):
    return solves(Task("1", question, answer, kind=kind), reply, **how)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ('{"a": "Elm", "b": {"c": [1, "Oak"], "d": null}}', "Elm\n1\nOak"),
        ('```json\n{"a": "Elm"}\n```', "Elm"),
        ('```\n[{"a": "Elm"}]\n```', "Elm"),
        ('{"a": "Elm"}\n{"a": "Oak"}', "Elm\nOak"),
        (json.dumps({"a": json.dumps({"b": "Élm 🌳"})}), "Élm 🌳"),
        (json.dumps(json.dumps({"b": "Elm"})), "Elm"),
        ('[INFO] got {"a": "Elm"}', "[INFO] got\nElm"),
        ('{"a": "Elm Str', "Elm Str"),
        (r'{"a": "\boxed{\frac{1}{2} \times 3}"}', r"\boxed{\frac{1}{2} \times 3}"),
        ("{'a': \"it's\", 'b': True}", "it's\nTrue"),
        ("{ tree: 'Elm', age: 3 }", "Elm\n3"),
        ("tree='Elm' age=3 kind=<Kind.OLD: 'old'>", "Elm\n3\nold"),
        ("Out(trees=[Tree(name='Elm')], note=None)", "Elm"),
        ("tree: Elm\nnotes: |\n  It is\n  old.", "Elm\nIt is\nold."),
        ("<a1><b1>Elm &amp; Oak</b1><c1><![CDATA[1 < 2]]></c1></a1>", "Elm & Oak\n1 < 2"),
        ("<p>An <b>old</b> elm<br>fell</p>", "An old elm\nfell"),
        ('<a href="https://a.invalid">Elm</a>', "[Elm](https://a.invalid)"),
        ("## Trees\n- **An _old_ elm**\n* __Oak__", "Trees\nAn old elm\nOak"),
        ("| Tree | Age |\n|---|--:|\n| Elm | 3 |", "Tree | Age\nElm\n3"),
        ("\x1b[1m╭─ Tree ─╮\x1b[0m\n│ Elm    │\n╰────────╯", "Tree:\nElm"),
        ("E\u200blm \uff11\u0662", "Elm 12"),
    ],
)
def test_a_wrapping_is_read_through(text, read):
    assert readable(text) == read


@pytest.mark.parametrize(
    "text",
    [
        r"$a_1 + b_2 = \frac{x^*}{y^*}$, \{1, 2\}, [3, 4] and \text{answer: 5}",
        "\\[\nx\n- 2 *y* z\n\\]",
        "a < b > c, a <b and c> d, List<int> and 2*3*4 or 2**10",
        "x=5 y=3, area=18 cm and total=9*2",
        "|x| + |y|\n|x - y|",
        "iron: a metal",
        "#### 18",
        'Use `d = {"a": 1}`, `<b>x</b>` or `_x_` in snake_case_names.',
        CODE,
        f"Here it is:\n```python\n{CODE}\n```",
        '    return {"a": x}',
    ],
)
def test_formulas_and_code_stay_as_they_are(text):
    assert readable(text) == text


def test_values_can_follow_their_names():
    assert readable('{"a": {"finalAnswer": "B"}}', named=True) == "a final answer: B"


@pytest.mark.parametrize(
    "piece",
    [
        '{"a":',
        '["',
        "[",
        "<a>",
        "<x>y</x>",
        "<answer>",
        "<a ",
        " *a",
        "`",
        "\\[",
        "ab=",
        " ",
        "a:\n",
    ],
)
def test_long_or_deep_nonsense_is_read_to_its_end(piece):
    assert "end" in readable(piece * 5000 + " end", named=True)


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from([*"{}[]()\"'\\:,=<>/|-*_`\n a1│", "ab", "```", "<b>", "</b>"])))
def test_any_text_can_be_read_and_keeps_what_comes_before_it(pieces):
    assert readable("Elm. " + "".join(pieces)).startswith("Elm.")


@pytest.mark.parametrize(
    ("kind", "right", "wrong", "reply"),
    [
        ("math", "18", "0.9", '{"answer": 18, "confidence": 0.9}'),
        ("math", "18", "9", '{"answer": "18", "reason": "The answer is 9 doubled."}'),
        ("math", "18", "9", '{"answer": "She has 9 eggs. They fetch $18."}'),
        ("math", "18", "42", '{"message": "It is 18.", "usage": {"total": 42}, "time": 42}'),
        ("math", "18", "3", "result=18 days=3"),
        ("math", "18", "3", "result: 18\ndays: 3"),
        ("math", "18", "3", "<answer>18</answer><days>3</days>"),
        ("math", "18", "3", "| Answer | Days |\n|---|---|\n| 18 | 3 |"),
        ("math", "18", "3", "┏━━┳━━┓\n┃ Answer ┃ Days ┃\n┡━━╇━━┩\n│ 18 │ 3 │\n└──┴──┘"),
        ("math", "18", "17", 'A draft: {"answer": 17}. No, the answer is 18.'),
        ("math", "1,-2", "1", '{"answer": [1, -2]}'),
        ("math", "18", "8", "答案是18。"),
        ("math", "18", "2", "答案是18。用了2步。"),
        ("math", "18", "2", "정답은 18입니다. 2단계."),
        ("math", "18", "1", "ได้18ฟอง"),
        ("math", "18", "1", "उत्तर \u0967\u096e है।"),
        ("math", "2.5", "2", "\u0662\u066b\u0665"),
        ("math", "3.2e-19", "1.6e-19", "3.2e-19"),
        ("math", "3.2e-19", "0", "It is 3.2 \u00d7 10⁻¹⁹ C."),
        ("math", "5e-7", "7", "5E-7"),
        ("math", "300000000", "3", "3\u00d710⁸ m/s"),
        ("math", r"\frac{2}{10^{20}}", r"\frac{1}{10^{20}}", r"\boxed{2 \cdot 10^{-20}}"),
        ("math", "(3.2e-19, 1)", "(1.6e-19, 1)", r"\boxed{(0.32 \times 10^{-18}, 1)}"),
        *(("math", "-5", "5", f"It is {dash}5") for dash in "\u2010\u2013\u2014\u2212\uff0d"),
        *(("text", "-5", "5", f"It is {dash}5") for dash in "-\u2011\u2013\u2212\ufe63"),
        ("math", "-5", "5", "答案是\u20135"),
        ("math", "5", "-5", "There is one result\u20145."),
        ("text", "5", "-5", "Pages 3\u20135"),
        *(("math", "7250", "250", f"7{space}250") for space in " \u00a0\u2009\u202f'"),
        ("text", "7250", "250", "7\u202f250"),
        ("math", "1234567", "567", "12,34,567"),
        *(("math", "2.5", "2", half) for half in ("2½", "2 ½", "2 1/2", "2¹\u2044₂")),
        ("math", "-2.5", "-1.5", "The answer is -2½ cups."),
        ("math", "0.75", "4", "¾"),
        ("text", "2½", "2", "2 1/2 cups"),
        ("text", "10⁸", "108", "About 10⁸."),
        ("choice", "B", "A", "The sky is blue and grass is green.\n\nB"),
        ("choice", "B", "A", "(A) is tempting.\n**B**"),
        ("choice", "B", "A", '{"answer": "B"}'),
        ("choice", "B", "A", '{"answer": "B", "reason": "not A"}'),
        ("choice", "B", "A", '{"why": "(A) is blue", "choice": "b"}'),
        ("choice", "B", "A", "<answer>B</answer>"),
        ("choice", "B", "A", "Think of (A).\n<answer>B. It is red.</answer>"),
        ("choice", "B", "A", "## Answer\n__B__\n\nNot option A."),
        ("choice", "B", "A", "答案\uff1aB"),
        ("choice", "B", "A", "答案是\uff22。"),
        ("choice", "B", "A", "정답은 B입니다."),
        ("choice", "B", "A", "คำตอบคือ B"),
        ("text", "Ingram", "Ingra", "_Ingram_"),
        ("text", "Ingram", "gram", "By __Ingram__."),
        ("text", "Ingram", "gram", "作者是Ingram。"),
        ("text", "18", "8", "答案是18。"),
        ("text", "北京", "南京", "首都是北京市。"),
        ("text", "二十八", "十八", "共二十八人"),
        ("text", "インドネシア", "インド", "答えはインドネシアです"),
        ("text", "서울", "울", "수도는 서울입니다."),
        ("text", "กรุงเทพ", "กร", "เมืองหลวงคือกรุงเทพครับ"),
        ("text", "भारत", "भार", "यह भारत है।"),
        ("text", "Elm", "city", '{"city": "Elm"}'),
        ("text", "Elm", "answer", '{"answer": "Elm"}'),
        ("text", "Elm", "Oak", '{"answer": "Elm", "sources": ["Oak and Elm"]}'),
        ("text", "Elm", "Oak", '{"question": "Elm or Oak?", "output": "Elm"}'),
        ("text", "debug=true", "debug=false", "debug=true"),
        ("text", "__init__", "__new__", "Use __init__."),
        ("text", "10:30", "day", "time: 10:30\nday: 3"),
        ("math", "18", "3", '{"answer": 18, "answer_steps": 3}'),
        ("math", "18", "9", '{"final_answer": 18, "steps": [{"answer": 9}]}'),
        ("math", "-5", "5", "It is \u2212 5"),
        ("choice", "B", "A", "所以选B"),
        ("text", "2.5", "2", "2½ cups"),
        ("text", "7250", "725", "7 250"),
        ("text", "1.1", "1.10", "Version 1.1"),
        ("text", "7", "9", '{"user_id": 7}'),
        ("math", "0.9", "9", '{"confidence": 0.9}'),
    ],
)
def test_a_reply_solves_the_answer_that_a_person_reads_in_it(kind, right, wrong, reply):
    assert solved(kind, right, reply) is True
    assert solved(kind, wrong, reply) is False


@pytest.mark.parametrize("reply", ["A\nB\nC", '{"answer": ["A", "B"]}', "答案是A或B"])
def test_several_letters_are_no_pick(reply):
    assert not any(solved("choice", letter, reply) for letter in "ABC")


def test_a_letter_before_a_cut_is_no_pick():
    assert not solved("choice", "A", "Let me see.\nA", truncated=True)


@pytest.mark.parametrize(
    ("answer", "reply", "is_solved"),
    [
        ("0", "2x+7y+6=0", False),
        ("0", r"\boxed{x^2 - 4 = 0}", False),
        ("0", "The answer is p + q - 6 = 0.", False),
        ("7", "So $2x + 3 = 7$.", False),
        ("5", "So x > 5", False),
        ("0", "2x+7y+6 \u2265 0", False),
        ("48", "240g/5 = 48 grams", True),
        ("0", "2x = 0, so x = 0", True),
        ("5", "So $x + y = 5$.", True),
        ("5", "$f(2) = 5$", True),
        ("13", "$2x + 3 = 2(5) + 3 = 13$", True),
        ("18", "9 x 2 = 18", True),
        ("18", "3 m + 15 m = 18 m", True),
        ("2x+7y+6=0", r"\boxed{2x + 7y + 6 = 0}", True),
    ],
)
def test_the_right_side_of_an_equation_is_no_result(answer, reply, is_solved):
    assert solved("math", answer, reply) is is_solved


def test_an_expression_that_the_question_asks_for_may_name_the_result():
    assert solved("math", "7", "So $2x+3 = 7$.", "If x is 2, what is $2x + 3$?")
    assert not solved("math", "7", "So $2x+3 = 7$.", "Solve $2x + 3 = 7$.")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda code: json.dumps({"language": "python", "code": code}),
        lambda code: json.dumps({"answer": f"Here:\n```python\n{code}\n```"}),
        lambda code: f"code={code!r}",
        lambda code: f"<answer>{code}</answer>",
    ],
)
def test_code_is_found_inside_a_wrapping(wrap):
    task = Task("1", "?", "", kind="code", tests="assert f(2) == 4 * TABLE['a']")
    assert solves(task, wrap(CODE))
    assert not solves(task, wrap(CODE.replace("* 2", "* 3")))
