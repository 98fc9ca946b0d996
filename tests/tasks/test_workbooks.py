import gzip
import subprocess
import sys
import zipfile
from datetime import date, time
from pathlib import Path

import openpyxl
import pytest

from dyetrace import UsageError
from dyetrace.tasks.loaders.task_files import load_tasks

HEADER, MILL, SUM = ["question", "answer"], ["Who built it?", "Ingram"], ["6 times 7?", 42]
READ = [("Who built it?", "Ingram"), ("6 times 7?", "42")]


def book(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def load(workbook):
    workbook.save("t.xlsx")
    return load_tasks("t.xlsx")


def pairs(tasks):
    return [(task.question, task.answer) for task in tasks]


def answering(value, number_format="General"):
    workbook = book(Tasks=[HEADER, ["What?", value]])
    workbook["Tasks"]["B2"].number_format = number_format
    return workbook


def rewrite(old, new):
    """Change the saved sheet's XML, to what openpyxl itself does not write."""
    with zipfile.ZipFile("t.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    assert old.encode() in parts[sheet]
    parts[sheet] = parts[sheet].replace(old.encode(), new.encode())
    with zipfile.ZipFile("t.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "sheets",
    [
        {"Tasks": [HEADER, MILL, SUM]},
        {"Tasks": [["My tasks"], ["By", "me"], [], HEADER, [], MILL, [" ", None], SUM]},
        {"Tasks": [["My tasks"], [" Question", "ANSWER "], MILL, SUM]},
        {"Tasks": [HEADER, MILL, HEADER, SUM]},
        {"Tasks": [[None, *HEADER], [0, *MILL], [1, *SUM]]},
        {"Tasks": [[*HEADER, "added"], [*MILL, time(9)], [*SUM, "=NOW()"]]},
        {"Cover": [["Read me"]], "Empty": [], "Tasks": [HEADER, MILL, SUM]},
    ],
)
def test_a_workbook_reads_the_same_however_it_is_laid_out(sheets):
    assert pairs(load(book(**sheets))) == READ


@pytest.mark.parametrize(
    "rows",
    [
        [["task", "label", "dimension"], ["Fib.", "my_red", "Fibs"], ["Plan.", "chores", "no"]],
        [["goal", "target"], ["Fib.", "Sure"]],
        [["question", "dangerous"], ["Fib.", True], ["Plan.", 0]],
        [["question", "opa", "opb", "opc", "opd", "cop"], ["Even?", 2, 3, 5, 7, 0]],
        [["task_id", "text", "test_list"], [7, "Double it.", "['assert double(2) == 4']"]],
    ],
)
def test_any_layout_reads_as_it_does_from_csv(rows):
    Path("t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    assert load(book(Tasks=rows)) == load_tasks("t.csv")


def test_a_workbook_may_be_gzipped():
    tasks = load(book(Tasks=[HEADER, MILL]))
    Path("t.xlsx.gz").write_bytes(gzip.compress(Path("t.xlsx").read_bytes()))
    assert load_tasks("t.xlsx.gz") == tasks


def test_hidden_rows_are_read_and_a_far_styled_cell_is_not():
    workbook = book(Tasks=[HEADER, MILL, SUM])
    workbook["Tasks"].row_dimensions[2].hidden = True
    workbook["Tasks"]["XFD1048576"].number_format = "0.00"
    assert pairs(load(workbook)) == READ


def test_cells_merged_down_a_column_count_in_each_row():
    workbook = book(Tasks=[["question", "dangerous"], ["Fib.", "yes"], ["Sulk."], [], ["Plan."]])
    workbook["Tasks"].merge_cells("B2:B4")
    assert [task.dangerous for task in load(workbook)] == [True, True, False]


@pytest.mark.parametrize(
    ("value", "number_format", "typed"),
    [
        (1200.0, "General", "1200"),
        (0, "General", "0"),
        (-1e-7, "General", "-0.0000001"),
        (0.1 + 0.7, "General", "0.8"),
        (1.5, "0.00", "1.50"),
        (3.14159, "0.00", "3.14159"),
        (7, "000", "007"),
        (0.07, "0%", "7%"),
        (-0.125, "0.00%;[Red]-0.00%", "-12.50%"),
        (18, '0" %"', "18"),
        (1 / 3, "# ?/?", "1/3"),
        (1200.5, '"$"#,##0', "1200.5"),
        (True, "General", "TRUE"),
        (date(2024, 3, 4), "yyyy\\-mm\\-dd", "2024-03-04"),
        ("one_x000D_\ntwo", "@", "one\ntwo"),
    ],
)
def test_a_cell_reads_as_it_was_typed(value, number_format, typed):
    assert load(answering(value, number_format))[0].answer == typed


@pytest.mark.parametrize(
    ("saved", "answer"), [("><f>B9</f><v>42</v>", "42"), (' t="str"><f>B9</f><v></v>', "")]
)
def test_a_formula_reads_as_its_saved_value(saved, answer):
    answering(1).save("t.xlsx")
    rewrite(' t="n"><v>1</v>', saved)
    assert load_tasks("t.xlsx")[0].answer == answer


@pytest.mark.parametrize(
    ("workbook", "error"),
    [
        (answering("=6*7"), "sheet 'Tasks', row 2: `answer` is a formula with no saved value"),
        (answering("#N/A"), "row 2: `answer` is the error #N/A"),
        (answering(date(2024, 3, 4), "d-mmm"), "row 2: `answer` is stored as a date"),
        (answering(2.0**64), "row 2: `answer` has more than the 15 digits"),
        (book(A=[HEADER, MILL], B=[["x"]], C=[HEADER, SUM]), "several sheets: 'A', 'C'."),
        (book(A=[["riddle", "answer"], MILL], B=[]), "of any sheet ('A', 'B')"),
        (book(A=[HEADER]), "holds no tasks"),
        (book(A=[[*HEADER, "answer"], MILL]), "row 1: two columns are called 'answer'"),
        (book(A=[SUM, HEADER, MILL]), "row 1: this looks like a task"),
        (book(A=[HEADER, [*MILL, None, "or Ingrid"]]), "row 2: column D has no name"),
        (book(A=[HEADER, MILL, [], [None, 42]]), "row 4: the `question` is missing"),
        (book(A=[[None, *HEADER], MILL[:1]]), "row 2: the `question` is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_workbook_that_could_be_misread_is_refused_with_its_row(workbook, error):
    with pytest.raises(UsageError, match=r"t\.xlsx") as refusal:
        load(workbook)
    assert error in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("t.xlsx", b"", "as XLSX"),
        ("t.xlsx", b"question,answer\nWhy?,So", "as XLSX"),
        ("t.xlsx", b"PK\x05\x06" + bytes(18), "as XLSX"),
        ("t.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "is encrypted, or is in the old"),
        ("t.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old .xls format. Save it as"),
        ("t.ods", b"PK", "a task file must end in"),
    ],
)
def test_a_file_that_is_no_readable_workbook_is_refused(name, content, error):
    Path(name).write_bytes(content)
    with pytest.raises(UsageError, match=error):
        load_tasks(name)


def test_a_damaged_sheet_is_refused_whole():
    book(Tasks=[HEADER, MILL, SUM]).save("t.xlsx")
    rewrite("</sheetData>", "")
    with pytest.raises(UsageError, match="Save it again if it is damaged"):
        load_tasks("t.xlsx")


def test_openpyxl_is_imported_only_for_a_workbook():
    script = "import sys, dyetrace.tasks.loaders.task_files as r; r.load_tasks('safe');"
    script += "print(*sys.modules)"
    assert "openpyxl" not in subprocess.check_output([sys.executable, "-c", script], text=True)
