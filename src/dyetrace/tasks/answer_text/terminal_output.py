"""Removes ANSI escapes and box-drawing frames from what a program printed."""

import re

_CONTROL = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b]*+(?:\x07|\x1b\\)|\(B)")
_DRAWN = re.compile("[\u2500-\u257f]+")
_VERTICAL = re.compile("[\u2502\u2503\u2551]")
_JUNCTION = re.compile("[\u253c-\u254b\u256a-\u256c]")


def without_frames(text: str) -> str:
    """Strip escapes and frames. A panel's title becomes a label, and a table becomes Markdown."""
    text = _CONTROL.sub("", text).replace("\r\n", "\n")
    if not _DRAWN.search(text):
        return text
    lines = (_unframed(line) if _DRAWN.match(line.lstrip()) else line for line in text.split("\n"))
    return "\n".join(lines)


def _unframed(line: str) -> str:
    if not _VERTICAL.match(line := line.strip()):
        if title := _DRAWN.sub(" ", line).strip():
            return f"{title.rstrip(':')}:" if _DRAWN.match(line[-1]) else title
        return "|---|" if _JUNCTION.search(line) else ""
    cells = [cell for cell in _VERTICAL.split(line) if cell.strip()]
    if len(cells) > 1:
        return f"|{'|'.join(cells)}|"
    inside = "".join(cells).removeprefix(" ").rstrip()
    return _DRAWN.sub("", inside)
