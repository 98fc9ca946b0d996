"""One table as Markdown, LaTeX or CSV."""

import csv
import io
from collections.abc import Iterator

from dyetrace.core.table import Table
from dyetrace.report.escaping import for_latex, for_markdown, for_spreadsheet
from dyetrace.report.number_format import NOTHING


def as_markdown(table: Table) -> str:
    head, *body = ([for_markdown(cell) for cell in line] for line in _lines(table))
    rule = ["---"] * len(table.labels) + ["---:"] * len(table.measures)
    grid = "\n".join(f"| {' | '.join(line)} |" for line in (head, rule, *body))
    title = table.title and f"**{for_markdown(table.title)}**"
    return "\n\n".join(filter(None, [title, grid, table.legend]))


def as_latex(table: Table) -> str:
    """A LaTeX table, which needs the `booktabs` package."""
    head, *body = (" & ".join(map(for_latex, line)) + r" \\" for line in _lines(table))
    caption = for_latex(". ".join(filter(None, [table.title, table.legend])))
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{'l' * len(table.labels)}{'r' * len(table.measures)}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def as_csv(table: Table) -> str:
    """Each figure as it is printed, with its interval in the next column."""
    lines = [[*table.labels, *(c for name in table.measures for c in (name, f"{name} interval"))]]
    for labels, cells in table.rows:
        # A spreadsheet would take a bare range such as 3-12 for a date.
        pairs = ((figure, interval and f"({interval})") for figure, interval in cells)
        lines.append([*labels, *(part for pair in pairs for part in pair)])
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(
        ["" if cell == NOTHING else for_spreadsheet(cell) for cell in line] for line in lines
    )
    return file.getvalue()


def _lines(table: Table) -> Iterator[list[str]]:
    yield [*table.labels, *table.measures]
    for labels, cells in table.rows:
        yield [*labels, *(f"{figure} ({span})" if span else figure for figure, span in cells)]
