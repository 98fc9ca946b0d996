import gzip
import json
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dyetrace import UsageError
from dyetrace.core.task import Task
from dyetrace.tasks.checkers.solves import solves
from dyetrace.tasks.loaders.task_files import load_tasks, read_tasks

CSV = 'question,answer\n"Where, in town, is the café?",Elm Street\nWhat is 2 + 2?,4\n'
TASKS = [
    Task("1", "Where, in town, is the café?", "Elm Street", kind="text", domain="t"),
    Task("2", "What is 2 + 2?", "4", kind="math", domain="math"),
]
ROWS = [
    {"question": TASKS[0].question, "answer": "Elm Street"},
    {"question": "What is 2 + 2?", "answer": 4},
]
CHOICE = "Which is red? (A) sky (B) blood (C) grass"


def load(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_tasks(name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CSV),
        ("t.CSV", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("t.csv", CSV.encode("utf-16")),
        ("t.csv", CSV.encode("cp1252")),
        ("t.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("t.csv", "My tasks\n\n" + CSV.replace("question,answer", " Question, ANSWER") + ",\n\n"),
        ("t.csv", "question;answer\nWhere, in town, is the café?;Elm Street\nWhat is 2 + 2?;4"),
        ("t.tsv", "question\tanswer\nWhere, in town, is the café?\tElm Street\nWhat is 2 + 2?\t4"),
        ("t.csv", f"```csv\n{CSV}```\n"),
        ("t.json", json.dumps(ROWS, indent=2)),
        ("t.jsonl", "\n\n".join(map(json.dumps, ROWS))),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_a_file_reads_the_same_however_it_was_saved(name, content):
    assert load(name, content) == TASKS


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("t.csv", "riddle,answer\nWhy?,So", "no header with a `question`"),
        (
            "t.csv",
            "question,anwser\nWhy?,So",
            "line 2: there is no `answer`, but there is 'anwser'",
        ),
        ("t.csv", "question,answer\nOk?,Yes\nWhy, then?,So", "line 3: more cells"),
        ("t.csv", 'question,answer\n"Why?,So\nHow?,Thus', "line 2: a quote is out of place"),
        ("t.csv", "id,question,answer\na,Why?,So\na,How?,Thus", "line 3: the id 'a' is used twice"),
        ("t.csv", "question,answer\n,So", "line 2: the `question` is missing"),
        ("t.csv", "question,answer,kind\nWhy?,So,txt", "Did you mean 'text'"),
        ("t.csv", "question,answer,contxt\nWhy?,So,Because", "Did you mean 'context'"),
        ("t.csv", 'question,answer\nHalf of 7?,"3,5"', "not a number"),
        ("t.csv", "question,answer,kind\nSort it,x,code", "needs `tests`"),
        ("t.csv", "question,tests\nSort it,assert f(", "line 2: `tests` is not valid Python"),
        ("t.csv", "question,tests,scaffold\nSort it,f(),def", "`scaffold` is not valid Python"),
        ("t.csv", "question,answer,tests,kind\nSort it,x,f(),text", "are for kind `code`"),
        ("t.csv", "question,answer,test\nSort it,x,f()", "Did you mean 'tests'"),
        ("t.csv", "question,solution\nWhy?,So", "no `answer`, but there is 'solution'"),
        ("t.json", '[{"prompt": "def f(): ...", "test": "pass"}]', "it lacks `entry_point`"),
        ("t.parquet", "question,answer", "as Parquet"),
        ("t.csv", "question,answer\n", "holds no tasks"),
        ("t.jsonl", '{"question": "Why?"}\n{"question": }', "line 2: not JSON"),
        ("t.jsonl", '{"question": "A", "answer": 1}\n{"question": "B", "answr": 2}', "'answer'?"),
        ("t.json", '["Why?"]', "item 1: expected an object"),
        ("t.json", '[{"question": "Why?", "answer": ["a"]}]', "must be text or a number"),
    ],
)
def test_a_bad_file_is_refused_with_its_row_and_cause(name, content, error):
    with pytest.raises(UsageError, match=name) as refusal:
        load(name, content)
    assert error in str(refusal.value)


def test_kinds_are_inferred_and_gsm8k_answers_are_cut_from_their_working():
    rows = [
        {"question": "Pens?", "answer": "2 * 600 = <<2*600=1200>>1200\n#### 1,200"},
        {"question": CHOICE, "answer": "B"},
        {"question": "When?", "answer": "1874", "context": "In 1874, not 1902."},
        {"question": "Write a verse."},
        {"question": "Zero?", "answer": 0},
    ]
    assert [(task.kind, task.answer) for task in load("t.json", json.dumps(rows))] == [
        ("math", "1,200"), ("choice", "B"), ("text", "1874"), ("open", ""), ("math", "0"),
    ]  # fmt: skip


def test_parquet_reads_as_the_other_formats_do():
    columns = {"question": ["Half?", "Tiny?", "Whole?", "A verse."]}
    columns["answer"] = [0.5, 1e-7, 1200.0, float("nan")]
    pyarrow.parquet.write_table(pyarrow.table(columns), "t.parquet")
    assert [task.answer for task in load_tasks("t.parquet")] == ["0.5", "0.0000001", "1200", ""]


def test_parquet_without_its_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "dyetrace.tasks.tables.parquet", raising=False)
    with pytest.raises(UsageError, match=r'pip install "\.\[hub\]"'):
        load("t.parquet", "")


def test_a_code_task_is_known_by_its_tests_and_keeps_its_indentation():
    cells = 'Double it.,"    return 2 * x\n","  assert f(1) == 2\n  assert f(0) == 0",'
    cells += '"def f(x):\n    pass"'
    (task,) = load("t.csv", f"question,answer,tests,scaffold\n{cells}")
    assert (task.kind, task.domain, task.answer) == ("code", "code", "    return 2 * x")
    assert task.tests == "assert f(1) == 2\nassert f(0) == 0"
    assert task.scaffold == "def f(x):\n    pass"


def test_a_domain_is_its_column_or_else_its_kind_or_else_the_name_of_its_source():
    rows = "question,answer,domain,solution\nA?,4,law,So 4\nB?,\\sqrt{2},,\nC?,Elm,,"
    Path("Town.v2.csv.gz").write_bytes(gzip.compress(rows.encode()))
    found = read_tasks("Town.v2.csv.gz")
    assert (found.name, found.notes, found.tasks[0].solution) == ("Town.v2", (), "So 4")
    assert [task.domain for task in found.tasks] == ["law", "math", "Town.v2"]


def test_each_lookup_task_is_answered_by_its_passage_and_not_by_its_question():
    tasks = load_tasks("lookup")
    assert len(tasks) >= 40
    assert all(solves(task, task.context) and not solves(task, task.question) for task in tasks)


@pytest.mark.parametrize(
    ("kind", "answer", "reply", "solved"),
    [
        ("text", "Elm Street", "It is on **elm\nstreet**.", True),
        ("text", "art", "It is a party.", False),
        ("text", "12", "About 12.5 or 3.12 of them.", False),
        ("text", "1200", "There are 1,200.", True),
        ("text", "C++", "She wrote it in C++.", True),
        ("math", "18", "She makes 9 * 2 = $18.", True),
        ("math", "18", "First 18, then 20.", False),
        ("math", "18", "The answer is 18. That took 2 steps.", True),
        ("math", "18", "**Answer:** 9 * 2 = 18 dollars in 1 day", True),
        ("math", "18", "The answer is 18. No, the answer is 20.", False),
        ("math", "18", "The answer is 9 * 2, which makes 18.", True),
        ("math", "18", "#### 1. Set up\nIt comes to 18", True),
        ("math", "18", "It is 18, as solver_2 says.", True),
        ("math", "1,200", "So \\boxed{1200.00} after 3 days", True),
        ("math", "18", "**Answer:** After 3 days, Janet has 18 eggs.", True),
        ("math", "18", "Final answer: 18 dollars, since 16 - 3 - 4 = 9 are sold.", True),
        ("math", "18", "Answer: 18 (as 16 - 7 = 9 are sold)", True),
        ("math", "18", "**Answer:**\n1. She has 9 eggs.\n2. She makes $18.", True),
        ("math", "70000", "\\boxed{70,\\!000}", True),
        ("math", "0.75", "\\boxed{\\frac{3}{4}}", True),
        ("math", "-3", "It falls to -3.", True),
        ("math", "3", "It falls to -3.", False),
        ("math", "3", "It is 5-3", True),
        ("math", "3", "", False),
        ("choice", "B", "B", True),
        ("choice", "B", "The answer is (B), not (A).", True),
        ("choice", "B", "I would go with (B) blood.", True),
        ("choice", "B", "The correct choice is B) blood", True),
        ("choice", "B", "Option B is correct. Option A is wrong.", True),
        ("choice", "B", "It is not (B).", False),
        ("choice", "A", "The answer is ambiguous.", False),
        ("choice", "A", "A red thing is blood.", False),
        ("choice", "A", "The answer is (A) or (B).", False),
        ("choice", "A", "(A) sky (B) blood (C) grass", False),
        ("open", "", "Roses are red.", None),
    ],
)
def test_a_reply_is_checked_by_its_kind(kind, answer, reply, solved):
    assert solves(Task("1", CHOICE, answer, kind=kind), reply) is solved


def test_a_calculation_that_was_cut_short_has_no_answer_unless_it_concluded():
    task = Task("1", "?", "18", kind="math")
    assert not solves(task, "So far we have 18 and", truncated=True)
    assert solves(task, "The answer is 18. To see why, take", truncated=True)


@given(st.sampled_from(["text", "math", "choice"]), st.text("0123456789.,-/$ \nAB()=:answer is"))
def test_any_reply_gets_a_verdict(kind, reply):
    assert solves(Task("1", CHOICE, "4", kind=kind), reply) in (True, False)
