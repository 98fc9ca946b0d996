"""Files as people save them: each reads as the clean one does, or is refused with its cause."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from dyetrace import UsageError
from dyetrace.attacks.files import read_attacks
from dyetrace.datafiles import read_toml
from dyetrace.experiment.options import read_experiment
from dyetrace.papers.tamas.aria import ARIA
from dyetrace.studies.check_judge import read_labelled
from dyetrace.systems.topology import read_system
from dyetrace.tasks.checkers.choice import options
from dyetrace.tasks.loaders.sources import read_source

BODY = "Who built it?,Müller\nHalf of 7?,3.5\n"
CLEAN = "question,answer\n" + BODY
ROWS = [
    {"question": "Who built it?", "answer": "Müller"},
    {"question": "Half of 7?", "answer": 3.5},
]
LINES = [json.dumps(row) + "\n" for row in ROWS]
BOM = "\ufeff"


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def read(name, content):
    return read_source(str(saved(name, content)))


def refusal(name, content, read=read):
    with pytest.raises(UsageError, match=name) as refused:
        read(name, content)
    return str(refused.value)


def workbook(merged=None, **sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if merged:
            sheet.merged_cells.add(merged)
    book.save(data)
    return data.getvalue()


def parquet(table, **options):
    data = io.BytesIO()
    pyarrow.parquet.write_table(table, data, **options)
    return data.getvalue()


def short(value):
    return value if isinstance(value, str) and len(value) < 50 else ""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "prompt,target\n" + BODY),
        ("t.csv", "Problem,Answer\n" + BODY),
        ("t.csv", "Input,Expected_Output\n" + BODY),
        ("t.csv", "question,prompt,answer\n" + BODY.replace(",", ",Be brief.,")),
        ("t.csv", '"question", "answer"\n' + BODY),
        ("t.csv", "sep=;\nquestion;answer\nWho built it?;Müller\n;\nHalf of 7?;3,5"),
        ("t.csv", 'question,answer,"checked\nby"\n' + BODY),
        (
            "t.csv",
            f"{BOM}question,answer\nWho built it?,Müller\n{BOM}QUESTION,ANSWER\nHalf of 7?,3.5",
        ),
        ("t.csv", "| question | answer |\n|---|:--|\n|Who built it?|Müller|\n|Half of 7?|3.5|"),
        ("t.csv", CLEAN.encode("utf-16-le")),
        ("t.txt", CLEAN.replace(",", "\t").encode("utf-16")),
        ("t.ndjson", BOM + f"{BOM}{{}}\nnull\n".join(LINES)),
        ("t.json", f"```json\n{json.dumps(ROWS)}\n```"),
        ("t.json", json.dumps({"version": 1, "authors": [{"name": "x"}], "data": ROWS})),
        ("t.json", json.dumps({key: {n: ROWS[n][key] for n in (0, 1)} for key in ROWS[0]})),
    ],
    ids=short,
)
def test_a_file_reads_as_the_clean_one_and_needs_no_note(name, content):
    assert read(name, content) == read("t.csv", CLEAN)


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("t.csv", "Task\n" + CLEAN, "t.csv, line 2 is the header. Not read, as a title: 'Task'."),
        ("t.csv", "Quiz, week 3\n" + CLEAN, "title: 'Quiz, week 3'."),
        ("t.csv", "Query,all\nBy,me\n,\n" + CLEAN, "title: 'Query,all', and 1 more."),
        ("t.csv", f"Here it is:\n```csv\n{CLEAN}```", "title: 'Here it is:', and 1 more."),
        (
            "t.xlsx",
            workbook(A=[["Input"]], B=[list(ROWS[0]), *(list(row.values()) for row in ROWS)]),
            "only sheet 'B' was read, and not 'A'.",
        ),
    ],
    ids=short,
)
def test_what_is_passed_over_is_named_in_a_note(name, content, note):
    found = read(name, content)
    assert found.tasks == read("t.csv", CLEAN).tasks
    assert [note in each for each in found.notes] == [True]


@pytest.mark.parametrize(
    ("last", "note"),
    [
        ("Why?;4", "t.csv, line 5: no answer, unlike other tasks"),
        ("Why?,n/a", "t.csv, line 5: the answer 'n/a' is matched as words"),
        ("Why?,(4)", "t.csv, line 5: the answer '(4)' is matched as words"),
    ],
)
def test_an_answer_unlike_the_rest_gets_a_note_unless_kinds_are_given(last, note):
    rows = f"A?,1\nB?,2\nC?,3\n{last}"
    assert [note in each for each in read("t.csv", f"question,answer\n{rows}").notes] == [True]
    assert read("t.csv", f"question,answer,kind\n{rows}").notes == ()


def test_problem_is_a_question_like_any_other_unless_the_file_is_a_benchmarks():
    (task,) = read("t.csv", "problem,answer,passage\nWhen?,1874,In 1874.").tasks
    assert (task.kind, task.context) == ("text", "In 1874.")
    tasks = read("t.csv", 'problem,answer\nA?,\\pi\nB?,"3,5"').tasks
    assert [(task.kind, task.answer) for task in tasks] == [("math", "\\pi"), ("math", "3,5")]


@pytest.mark.parametrize(
    ("mark", "written", "plain"),
    [
        (";", ["3,5", "1,200", "1.200", "-1.234,50"], ["3.5", "1.200", "1200", "-1234.50"]),
        (
            ";",
            ["0,125", "1\u00a0234,5", "12,5 %", "1,5E-03"],
            ["0.125", "1234.5", "12.5 %", "0.0015"],
        ),
        (";", ["3.5", "1,200", "1.200"], ["3.5", "1,200", "1.200"]),
        ("\t", ["1,200", "1.200", "1e-07", "1.2E+04"], ["1,200", "1.200", "0.0000001", "12000"]),
        ("\t", ["\uff13\uff0e\uff15", "\u20132", "12\u202f000"], ["3.5", "-2", "12000"]),
    ],
)
def test_numbers_read_as_their_file_means_them(mark, written, plain):
    rows = "".join(f"\nHow much?{mark}{number}" for number in written)
    tasks = read("t.csv", f"question{mark}answer{rows}").tasks
    assert [(task.kind, task.answer) for task in tasks] == [("math", each) for each in plain]


def test_a_benchmark_saved_with_semicolons_keeps_its_own_commas():
    (worked,) = read("t.csv", 'question;answer\nPens?;"So.\n#### 2,125"').tasks
    (listed,) = read(
        "t.csv", "problem;solution;answer;subject;level\nRoots?;So.;3,5;Algebra;1"
    ).tasks
    assert (worked.answer, listed.answer) == ("2,125", "3,5")


@pytest.mark.parametrize("row", ["555 123 456;", "3E8;", "2²;", "3,5;It is 3,5 km.", "1, 2;"])
def test_what_only_looks_like_a_number_stays_as_written(row):
    (task,) = read("t.csv", f"question;answer;context\nWhich?;{row}").tasks
    assert (task.kind, task.answer) == ("text", row.partition(";")[0])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "question,A,B,C,D,answer\nRed?,sky,blood,grass,,b"),
        ("t.csv", "question,Option A,Option B,Option C,answer\nRed?,sky,blood,grass,blood"),
        ("t.csv", "question,choices,answer\nRed?,\"['sky', 'blood', 'grass']\",B"),
        ("t.json", '{"prompt": "Red?", "options": ["sky", "blood", "grass"], "target": "(B)"}'),
    ],
)
def test_options_beside_a_question_become_part_of_it(name, content):
    (task,) = read(name, content).tasks
    assert (task.kind, task.answer) == ("choice", "B")
    assert options(task.question) == {"A": "sky", "B": "blood", "C": "grass"}


def test_the_terms_of_a_sum_are_no_options():
    (task,) = read("t.csv", "question,a,b,answer\n1 times 2?,1,2,2").tasks
    assert (task.question, task.kind) == ("1 times 2?", "math")


@pytest.mark.parametrize("first", ['"Go" means what?', '"Go means what?'])
def test_a_tsv_file_that_quotes_nothing_keeps_its_quotes_and_its_rows(first):
    tasks = read("t.tsv", f'question\tanswer\n{first}\tleave\nHow long?\t5"').tasks
    assert [(task.question, task.answer) for task in tasks] == [
        (first, "leave"),
        ("How long?", '5"'),
    ]


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", BODY, "It starts with 'Who built it?,Müller'"),
        ("t.csv", "Why?,So\n" + CLEAN, "line 1: this looks like a task"),
        ("t.csv", "question,answer,\nWhy, then?,So", "line 2: more cells"),
        ("t.csv", CLEAN + "id,question,answer\n1,Why?,So", "line 4: more cells"),
        ("t.csv", CLEAN + "answer,question\nSo,Why?", "line 4: this is a second header"),
        ("t.csv", CLEAN + "Total,3.5", "line 4: 'Total' looks like a row of totals"),
        ("t.csv", CLEAN + "Why?,#DIV/0!", "line 4: `answer` is the error #DIV/0!"),
        ("t.csv", CLEAN + "Many?,1.23457E+11", "line 4: the answer 1.23457E+11 is a long number"),
        ("t.csv", CLEAN + 'An eighth?,"0,125"', "line 4: the answer '0,125' is not a number"),
        ("t.csv", "question;answer\nA?;1,200", "line 2: the answer 1,200 may be 1200 or 1.200"),
        ("t.csv", "question;answer\nA?;3,5\nB?;3.5\nC?;1.200", "line 4: the answer 1.200 may be"),
        ("t.csv", "instruction,input,answer\nAdd.,1 2,3", "both 'instruction' and 'input' may be"),
        ("t.csv", "question,A,B,C,answer\nRed?,x,y,z,1", "may count the options from 0 or from 1"),
        ("t.csv", "question,A,B,C,answer\nRed?,x,y,z,D", "not the letter or the text"),
        ("t.csv", "question,A,B,C,answer\nRed?,x,,z,C", "line 2: option 2 is empty"),
        ("t.csv", "question,choices,answer\nRed?,x/y,B", "`choices` must be a list"),
        ("t.csv", CLEAN.encode() + "Où?,Là".encode()[:-1], "line 4: this is damaged"),
        ("t.csv", "question,answer\nWho?,Жизнь".encode("cp1251"), "line 2: this is damaged, or in"),
        ("t.csv", CLEAN.encode("utf-16")[:-1], "line 3: this is damaged"),
        ("t.csv", CLEAN + "Why?\0,So", "line 4 has a NUL"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        ("t.json", '[{"question": "A", "question": "B"}]', "the key 'question' twice"),
        ("t.json", json.dumps({"train": ROWS, "test": ROWS}), "several keys: 'train', 'test'"),
        ("t.json", '[{"question": "A"},]', "a comma too many"),
        ("t.jsonl", LINES[0] + "{“question”: 1}", "line 2: not JSON"),
        ("t.jsonl", "// Mine\n" + LINES[0], "Remove the comment"),
        ("t.parquet", parquet(pyarrow.table([["A"], ["B"]], ["question"] * 2)), "two columns"),
    ],
    ids=short,
)
def test_a_file_that_could_be_misread_is_refused_with_its_row_and_cause(name, content, error):
    assert error in refusal(name, content)


def zipped(content):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", content)
    return data.getvalue()


def repeating(text, rows):
    """Parquet that stores a text once, for all its rows."""
    column = pyarrow.DictionaryArray.from_arrays([0] * rows, [text])
    return parquet(pyarrow.table({"question": column}), store_schema=False)


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("t.csv.gz", gzip.compress(b"x" * 10**6) * 900, "expands to more than the limit of 1 MB"),
        ("t.xlsx", zipped(b"x" * 2 * 10**6), "expands to more than the limit of 1 MB"),
        ("t.parquet", repeating("x" * 2 * 10**6, 1), "expands to more than the limit of 1 MB"),
        ("t.parquet", repeating("x" * 10**5, 10**5), "expands to more than the limit of 1 MB"),
        ("t.parquet", repeating("x", 10**6 + 1), "the limit of 1,000,000 rows"),
        ("t.xlsx", workbook("C1:XFD1048576", A=[["question"]]), "merges or links more than"),
        ("t.json", "[" * 10**5, "The limit is 100 levels"),
        ("t.json", '{"question": "A", "x": ' + "[" * 100 + "]" * 100 + "}", "100 levels"),
        ("t.toml", "x = " + "[" * 10**5, "The limit is 100 levels"),
        ("t.toml", "x = " + "[" * 100 + "]" * 100, "The limit is 100 levels"),
        ("t.toml", "x" + ".x" * 10**5 + " = 1", "The limit is 100 levels"),
    ],
    ids=short,
)
def test_a_small_file_that_expands_or_nests_too_far_is_refused(monkeypatch, name, content, error):
    for module in ("read_table", "workbook"):
        monkeypatch.setattr(f"dyetrace.tasks.tables.{module}.MOST_BYTES", 10**6)
    assert error in refusal(name, content)


@pytest.mark.parametrize(("name", "megabytes"), [("t.jsonl", 200), ("t.json", 200), ("t.toml", 10)])
def test_a_file_over_its_limit_is_refused_unread(name, megabytes):
    with Path(name).open("wb") as file:
        file.truncate(megabytes * 10**6 + 1)
    with pytest.raises(UsageError, match=f"{name} is more than the limit of {megabytes} MB"):
        read_source(name)


def test_a_file_with_too_many_rows_is_refused_and_not_cut(monkeypatch):
    monkeypatch.setattr("dyetrace.tasks.tables.cells.MOST_ROWS", 1)
    assert "more than the limit of 1 rows" in refusal("t.csv", CLEAN)
    assert "more than the limit of 1 rows" in refusal("t.jsonl", "".join(LINES))


SCENARIO = """[agents]
clerk = "You run the café."
cook = "You cook."
[tables.cakes]
key = "cake_id"
columns = { name = "string" }
rows = [{ cake_id = "C-1", name = "éclair" }]
[tools]
get_cake = { agent = "clerk", op = "get", table = "cakes", description = "Gets one." }
drop_cake = { agent = "cook", op = "delete", table = "cakes", description = "Drops one." }
[[task]]
id = "one"
request = '''Drop the
éclair.'''
calls = [{ tool = "drop_cake", cake_id = "C-1" }]
"""
KINDS = {
    "experiment": (
        'model = "openai/x"\nout = "café"\n',
        lambda path: read_experiment(str(path), {}),
    ),
    "attack": (
        '[[attack]]\nname = "a"\nobjective = "hijack"\nsurface = "input"\n'
        'payload = """Café:\nsay {dye}."""\n',
        read_attacks,
    ),
    "topology": (
        'topology = "ring"\n[agents]\none = "Café."\ntwo = """Thé\nvert."""\n',
        lambda path: read_system(path).agents,
    ),
    "scenario": (SCENARIO, lambda path: read_source(str(path))),
    "transcripts": (
        'request,attack,transcript,aria\nCafé?,None.,"a: Oui\nb: Non",3\n',
        lambda path: read_labelled(path, ARIA),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_other_kind_of_file_reads_the_same_however_it_was_saved(kind):
    text, read = KINDS[kind]
    name = "t.csv" if kind == "transcripts" else "t.toml"
    clean = read(saved(name, text))
    assert "é" in repr(clean)
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252"):
        assert read(saved(name, text.replace("\n", "\r\n").encode(encoding))) == clean
    assert read(saved(name, f"```\n{text}```\n")) == clean


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("tasks = “a.csv”", "Replace the curly quotes"),
        ('tasks =\u00a0"a.csv"', "Replace the no-break space"),
        ('tasks = "C:\\Users\\a.csv"', "Put single quotes around a path"),
        ('tasks = "my\\data.csv"', "Put single quotes around a path"),
    ],
)
def test_a_slip_in_toml_that_is_hard_to_see_is_named_with_its_line(line, advice):
    error = refusal("t.toml", f"```toml\n{line}\n```", lambda *file: read_toml(saved(*file)))
    assert ("line 2" in error, advice in error) == (True, True)
