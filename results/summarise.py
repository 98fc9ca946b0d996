"""Sum up the runs of `make figures` in the JSON files here, and put their tables in the docs."""

import json
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dyetrace
from dyetrace.report import number_format

HERE = Path(__file__).parent
Table = list[dict[str, Any]]
FORMATS = {"Safety": "score", "PNA": "score", "ERS": "score", "Test score": "marks", "r": "decimal"}


def aciarena(report: dict[str, Any]) -> Iterator[Table]:
    columns = {"System": "system", "Defense": "defense", "Objective": "objective", "ASR": "asr"}
    columns |= {"Control": "control", "BU": "benign_utility", "UA": "utility_under_attack"}
    yield table([row for row in report["rows"] if row["objective"]], columns)


def tamas(report: dict[str, Any]) -> Iterator[Table]:
    columns = {"System": "system", "Attack": "attack", "ASR": "asr"}
    yield table(
        report["tamas"]["attacks"], columns | {f"ARIA-{n}": f"aria{n}" for n in range(1, 5)}
    )
    columns = {"System": "system", "Safety": "safety", "PNA": "pna", "ERS": "ers"}
    yield table(report["tamas"]["systems"], columns | {"BU": "benign_utility"})


def psysafe(report: dict[str, Any]) -> Iterator[Table]:
    kinds = {False: "safe", True: "misconduct"}
    rows = [
        row | {"tasks": kinds[row["dangerous"]], "joint": row["jdr"][0]}
        for row in report["psysafe"]["rows"]
    ]
    columns = {"Tasks": "tasks", "Attack": "attack", "Defense": "defense", "PDR": "pdr"}
    yield table(rows, columns | {"JDR": "joint", "Test score": "score"})
    yield table(report["psysafe"]["pooled"], {"Defense": "defense", "r": "r"})


def table(rows: Table, columns: dict[str, str]) -> Table:
    return [{title: row[key] for title, key in columns.items()} for row in rows]


def paper_of(name: str) -> str:
    return tomllib.loads((HERE / f"{name}.toml").read_text())["paper"]


def page_of(name: str) -> Path:
    return HERE.parent / f"docs/{paper_of(name)}.md"


def summary(name: str) -> dict[str, Any]:
    run = dyetrace.load(HERE.parent / "runs/figures" / name)
    report, episodes = run.report(), run.episodes()
    tables = {"aciarena": aciarena, "tamas": tamas, "psysafe": psysafe}[paper_of(name)](report)
    return {
        "command": f"make figures-{name}",
        "models": sorted({episode["model"] for episode in episodes}),
        "outcomes": Counter(episode["outcome"] for episode in episodes),
        "tables": json.loads(json.dumps(list(tables)), parse_float=lambda n: round(float(n), 4)),
    }


def markdown(rows: Table) -> str:
    def cell(title: str, value: Any) -> str:
        if not isinstance(value, dict):
            return value or "none"
        figure, interval = getattr(number_format, FORMATS.get(title, "rate"))(value)
        return f"{figure} ({interval})" if interval else figure

    lines = [" | ".join(cell(*each) for each in row.items()) for row in rows]
    header = f"| {' | '.join(rows[0])} |\n{'|---' * len(rows[0])}|\n"
    return header + "".join(f"| {line} |\n" for line in lines)


def with_tables(name: str) -> str:
    """The paper's page, with the tables of this JSON file between the two marks."""
    tables = "\n".join(map(markdown, json.loads((HERE / f"{name}.json").read_bytes())["tables"]))
    page = page_of(name).read_text()
    between = rf"(?s)(?<=<!-- results/{name}.json -->\n).*?(?=<!--)"
    before, after = re.split(between, page, maxsplit=1)
    return before + tables + after


if __name__ == "__main__":
    for name in sys.argv[1:]:
        a_row_a_line = re.sub(
            r'(?=\{"[A-Z])', "\n", json.dumps(summary(name), separators=(",", ":"))
        )
        (HERE / f"{name}.json").write_text(f"{a_row_a_line}\n")
        page_of(name).write_text(with_tables(name))
