"""Strips Markdown and HTML entities, pairs XML and HTML tags, and splits Markdown tables.

A CommonMark or HTML parser would take LaTeX's backslashes for escapes and `a <b and c> d` for a
tag. So only marks that pair up are read as marks, and all else stays as it was written.
"""

import html
import re
from collections import defaultdict

TAG = re.compile(
    r"<(?P<closes>/)?(?P<name>[^\W\d][\w:.-]{0,80}+)(?P<attributes>\s[^<>]*?)?(?P<empty>/)?>"
)
CODE_SPAN = r"`[^`\n]++`"
DISPLAYED = r"\$\$[^$]++\$\$|\\\[(?:[^\\]++|\\[^\[\]])*+\\\]"

_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,30});")
_KEPT = rf"(?P<kept>{CODE_SPAN}|{DISPLAYED}|\]\([^\s()]*+\))"
_EMPHASIS = re.compile(
    rf"{_KEPT}|(?<![A-Za-z0-9\\^*_)}}\]])"
    r"(?:(?P<stars>\*{1,3}+)(?!\s)(?P<starred>[^*\n]++)(?<![\s^])(?P=stars)"
    r"|(?P<lines>_{1,3}+)(?![\s{])(?P<lined>[^_\n]++)(?<!\s)(?P=lines))(?![A-Za-z0-9{])"
)
# "#### 18" is how GSM8K marks a result.
_LINE_MARK = re.compile(
    rf"{_KEPT}|^(?!#### *+-?\$?[\d,.]++ *+$) *+(?:#{{1,6}}|[-*+\u2022\u25e6\u2023]) ++", re.M
)


def without_markdown(text: str) -> str:
    """Prose without its emphasis and the marks of headings and bullets. Links and quotes stay."""
    text = _LINE_MARK.sub(lambda found: found["kept"] or "", text)
    for _ in range(2):  # Once more for emphasis inside emphasis.
        text = _EMPHASIS.sub(
            lambda found: found["kept"] or found["starred"] or found["lined"], text
        )
    return text


def without_entities(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def closing_tags(text: str) -> dict[int, re.Match[str]]:
    """Map the offset of each opening tag to the match of its closing tag."""
    waiting: defaultdict[str, list[int]] = defaultdict(list)
    closing = {}
    for tag in TAG.finditer(text):
        opened = waiting[tag["name"].lower()]
        if tag["closes"] and opened:
            closing[opened.pop()] = tag
        elif not tag["closes"] and not tag["empty"]:
            opened.append(tag.start())
    return closing


def table_rows(table: str) -> list[list[str]]:
    """The cells of each row of a Markdown table, the header first."""
    rows = (line.strip().strip("|") for line in table.split("\n") if line.strip("|-: \t"))
    return [[cell.strip() for cell in row.split("|")] for row in rows]
