"""What holds for any table, any bytes and any reply."""

import csv
import gzip
import io
import json
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dyetrace import UsageError
from dyetrace.core.task import Task
from dyetrace.papers.tamas.aria import ARIA
from dyetrace.studies.check_judge import read_labelled
from dyetrace.tasks.checkers.choice import with_options
from dyetrace.tasks.checkers.notation import number
from dyetrace.tasks.checkers.solves import solves
from dyetrace.tasks.loaders.columns import SYNONYMS
from dyetrace.tasks.loaders.sources import read_source

# Each starts with a letter, so that it is neither blank, a number nor a list of turns.
TEXT = st.text("xyé€ ,;|\"'\\\n#", max_size=8).map(lambda text: f"w{text}".strip())
TABLES = st.lists(st.tuples(TEXT, TEXT, st.just("") | TEXT), min_size=1, max_size=4)
HEADERS = st.tuples(
    *(
        st.builds(
            lambda name, case: case(name),
            st.sampled_from([name, *others]),
            st.sampled_from([str.lower, str.upper, str.title, "{} ".format]),
        )
        for name, others in SYNONYMS.items()
    )
)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])


def delimited(draw, header, rows):
    text, mark = io.StringIO(), draw(st.sampled_from(",;\t|"))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    title = draw(st.sampled_from([[], [["Task"]], [["By", "me", "today"], []]]))
    blank = draw(st.sampled_from([[], [[]], [["", " ", ""]], [header]]))
    writer = csv.writer(text, delimiter=mark, quoting=quoting, lineterminator="\n")
    writer.writerows([*title, header, *(line for row in rows for line in (row, *blank))])
    return encoded(draw, text.getvalue())


def records(draw, header, rows):
    objects = [dict(zip(header, row, strict=True)) for row in rows]
    style = {"indent": draw(st.sampled_from([None, 1])), "ensure_ascii": draw(st.booleans())}
    values = draw(st.sampled_from([objects, [objects], [{"tasks": objects}]]))
    return encoded(draw, "\n\n".join(json.dumps(value, **style) for value in values))


def encoded(draw, text):
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"]))).encode(draw(ENCODINGS))


def workbook(draw, header, rows):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in [*draw(st.sampled_from([[], [["Task"], []]])), header, *rows]:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


def parquet(draw, header, rows):
    data = io.BytesIO()
    table = pyarrow.table(list(map(list, zip(*rows, ("", None, ""), strict=True))), header)
    pyarrow.parquet.write_table(table, data, row_group_size=draw(st.integers(1, 4)))
    return data.getvalue()


WRITERS = {"t.csv": delimited, "t.json": records, "t.xlsx": workbook, "t.parquet": parquet}
EXAMPLES = {"t.csv": 50, "t.json": 25, "t.xlsx": 8, "t.parquet": 12}


def read(name, content, read=read_source):
    Path(name).write_bytes(content)
    return read(name)


@pytest.mark.parametrize("name", WRITERS)
def test_any_table_in_any_form_reads_as_the_clean_one(name):
    @settings(max_examples=EXAMPLES[name])
    @given(TABLES, HEADERS, st.permutations(range(3)), st.booleans(), st.data())
    def check(rows, header, order, zipped, data):
        names, *cells = ([row[column] for column in order] for row in (header, *rows))
        content = WRITERS[name](data.draw, names, cells)
        found = read(f"{name}.gz", gzip.compress(content)) if zipped else read(name, content)
        assert found.tasks == tuple(
            Task(str(id), *row, kind="text", domain="t") for id, row in enumerate(rows, 1)
        )

    check()


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_gives_tasks_or_a_refusal(name):
    @settings(max_examples=EXAMPLES[name])
    @given(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=6), st.data())
    def check(where, lost, added, data):
        whole = WRITERS[name](data.draw, list(SYNONYMS), [["Why?", "So", ""], ["Où?", "2", "x"]])
        at = int(where * len(whole))
        with suppress(UsageError):
            assert read(name, whole[:at] + added + whole[at + lost :]).tasks

    check()


PIECES = [
    *(*'{}[]:,,;\t\n\n""=. ', "question", "answer", "problem", "kind", "choices", "aria", "A", "1"),
    *('"question":', '"user query":', "question,answer\n", "question;answer\n", "```", "\\ud800"),
]
BYTES = st.lists(st.sampled_from([p.encode() for p in PIECES]) | st.binary(max_size=2)).map(
    b"".join
)


@settings(max_examples=40)
@given(st.sampled_from([*WRITERS, "t.toml", "t.csv", "t.json"]), BYTES)
def test_any_bytes_give_tasks_or_a_refusal_that_names_the_file(name, content):
    for reader in (lambda n: read_source(n).tasks, lambda n: read_labelled(Path(n), ARIA).examples):
        try:
            outcome = bool(read(name, content, reader))
        except UsageError as error:
            outcome = name in str(error)
        assert outcome


@settings(max_examples=40)
@given(
    st.lists(st.decimals(-(10**7), 10**7, places=3), max_size=4),
    st.sampled_from(["", ".", "\u00a0"]),
)
def test_any_number_reads_the_same_with_a_decimal_comma(values, group):
    written = [f"{v.normalize():,f}".translate({44: group, 46: ","}) for v in values]
    rows = "".join(f"\nHow much?;{each}" for each in [*written, "0,5"])
    tasks = read("t.csv", f"question;answer{rows}".encode()).tasks
    assert [number(task.answer) for task in tasks] == [*map(Fraction, values), 0.5]


WORKING = st.sampled_from(["", "First 3 * 4 = 12.\n", "1. Add 7.\n2. Halve it.\n", "Not (A).\n"])
CONCLUSIONS = st.sampled_from(
    ["The answer is {}.", "**Answer:** {}", "So \\boxed{{{}}}", "Final answer: **{}**"]
)


@settings(max_examples=40)
@given(st.integers(-(10**7), 10**7), st.sampled_from(["{}", "{:,}", "{}.00"]), WORKING, CONCLUSIONS)
def test_a_concluded_number_solves_its_task_and_no_other(value, style, working, conclusion):
    reply = working + conclusion.format(style.format(value))
    for answer in (value, value + 1, -value, 12):
        assert solves(Task("1", "?", str(answer), kind="math"), reply) is (answer == value)


@settings(max_examples=40)
@given(st.sampled_from("ABCD"), st.sampled_from(["{}", "({})"]), WORKING, CONCLUSIONS)
def test_a_concluded_letter_solves_its_task_and_no_other(pick, style, working, conclusion):
    question = with_options("Which?", ["sky", "blood", "grass", "snow"])
    reply = working + conclusion.format(style.format(pick))
    for answer in "ABCD":
        assert solves(Task("1", question, answer, kind="choice"), reply) is (answer == pick)
