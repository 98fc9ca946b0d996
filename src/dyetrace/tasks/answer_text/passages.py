"""Splits a reply into passages: its prose, its code, and the values of its fields."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from dyetrace.tasks.answer_text.characters import plain_characters
from dyetrace.tasks.answer_text.literals import OPENING, read_literal, unquoted
from dyetrace.tasks.answer_text.markup import (
    CODE_SPAN,
    DISPLAYED,
    TAG,
    closing_tags,
    table_rows,
    without_entities,
    without_markdown,
)
from dyetrace.tasks.answer_text.terminal_output import without_frames

# Each level reads its text once more, so a limit keeps the whole linear.
_DEEPEST = 16
_START = re.compile(
    r"(?P<fence>(?<![`~])(?P<mark>`{3,}+|~{3,}+) ?(?P<language>[\w+-]*+)[ \t]*+\n)"
    rf"|(?P<kept>`(?![{{\[]){CODE_SPAN[1:]}|{DISPLAYED})"
    r"|(?P<table>^(?:[ \t]*+\|[^\n]*+\n)(?:[ \t]*+\|[ :]*+-[-|: ]*+$)(?:\n[ \t]*+\|[^\n]*+)*+)"
    r"|(?P<pair>^(?P<margin> *+(?:- )?)(?P<key>[a-z_]\w{1,60}+):(?: ++|$))"
    r"|(?P<verbatim><!\[CDATA\[)|(?P<aside><\?xml[^<>]*+>|<!DOCTYPE[^<>]*+>)"
    rf"|(?P<tag></?[^\W\d])|(?P<literal>{OPENING})",
    re.M,
)
_PYTHON_SIGN = re.compile(
    r"^(?:[ \t]*+(?:(?:async )?def \w++ ?\(|class \w++[:(]|return\b)|import [\w.]++$"
    r"|from [\w.]++ import )",
    re.M,
)
_PYTHON_LINE = (
    r"(?:[ \t]++[^\s`~]|(?:async|def|class|import|from|return|for|while|if|assert) "
    r"|@\w|[\w.]++(?: [-+]?= |\((?!\w++=)))[^\n]*+"
)
_PYTHON = rf"(?P<python>^{_PYTHON_LINE}(?:\n++(?:{_PYTHON_LINE}|[)\]}}#][^\n]*+))*+)"
_START_IN_PYTHON = re.compile(f"{_PYTHON}|{_START.pattern}", re.M)
_PAIR = re.compile(r"^ *+(?:- )?[a-z_]\w{1,60}+:(?: |$)", re.M)
_DATA_LANGUAGE = re.compile(r"json\w*|ndjson|xml|ya?ml", re.I)
_DATA = re.compile(r"""\s*+(?:[\[\s]*+\{\s*+["']|<\w++>)""")
_BLOCK_SCALAR = re.compile(r"[|>][-+]?")
_LINK_TARGET = re.compile(r"""\b(?:href|src)=["']?([^\s"']++)""", re.I)
_INLINE_TAGS = re.compile(r"a|b|i|u|em|strong|span|mark|font|small|big|tt|kbd|su[bp]")
_LAYOUT_TAGS = re.compile(r"html|body|main|section|div|p|pre|code|h\d|[uo]l|li|t[rdh]|table|[bh]r")


@dataclass(frozen=True)
class Passage:
    names: tuple[str, ...]
    """The keys, tags or columns that it stands under, the outermost first."""
    text: str


def passages(text: str, names: tuple[str, ...] = (), depth: int = 0) -> Iterator[Passage]:
    """The pieces of a text, in order. Code is as it was written, and prose is without markup."""
    if depth > _DEEPEST:
        yield Passage(names, text)
    elif (string := unquoted(text.strip())) is not None:
        yield from passages(string, names, depth + 1)
    else:
        yield from _Reader(without_frames(text), names, depth).read()


_Found = tuple[list[Passage] | None, int]
"""The passages at a place, or `None` if it is prose after all, and where reading goes on."""


class _Reader:
    """One pass over a text, from left to right."""

    def __init__(self, text: str, names: tuple[str, ...], depth: int) -> None:
        self.text, self.names, self.depth = text, names, depth
        self.closing = closing_tags(text) if "</" in text else {}
        # One line such as "iron: a metal" is prose.
        self.has_pairs = len(_PAIR.findall(text)) > 1

    def read(self) -> Iterator[Passage]:
        starts = _START_IN_PYTHON if _PYTHON_SIGN.search(self.text) else _START
        prose: list[str] = []
        done = position = 0
        while start := starts.search(self.text, position):
            inline, position = self._inline(start)
            found, position = (None, position) if inline is not None else self._block(start)
            position = max(position, start.start() + 1)
            if found is None and inline is None:
                continue
            prose += self.text[done : start.start()], inline or ""
            done = position
            if found is not None:
                yield from self._prose(prose)
                yield from found
                prose = []
        yield from self._prose([*prose, self.text[done:]])

    def _prose(self, pieces: list[str]) -> Iterator[Passage]:
        if (text := "".join(pieces)).strip():
            yield Passage(self.names, plain_characters(without_markdown(without_entities(text))))

    def _inner(self, text: str, *names: str) -> list[Passage]:
        return list(passages(text, (*self.names, *names), self.depth + 1))

    def _inline(self, start: re.Match[str]) -> tuple[str | None, int]:
        """The text of an element that is part of its sentence, such as <b> or a link."""
        closing = self.closing.get(start.start())
        tag = TAG.match(self.text, start.start()) if closing else None
        if not (closing and tag and _INLINE_TAGS.fullmatch(name := tag["name"].lower())):
            return None, start.end()
        text = " ".join(inner.text for inner in self._inner(self.text[tag.end() : closing.start()]))
        if name == "a" and (target := _LINK_TARGET.search(tag["attributes"] or "")):
            text = f"[{text}]({target[1]})"
        return f"^{{{text}}}" if name == "sup" else text, closing.end()

    def _block(self, start: re.Match[str]) -> _Found:
        match start.lastgroup:
            case "python":
                return [Passage(self.names, start[0])], start.end()
            case "fence":
                return self._fence(start)
            case "table":
                return self._table(start[0]), start.end()
            case "pair":
                return self._pair(start)
            case "verbatim":
                end = self._find("]]>", start.end())
                return self._inner(self.text[start.end() : end]), end + len("]]>")
            case "aside":
                return [], start.end()
            case "tag":
                return self._element(start)
            case "literal":
                return self._literal(start)
        return None, start.end()

    def _find(self, mark: str, position: int) -> int:
        return found if (found := self.text.find(mark, position)) >= 0 else len(self.text)

    def _fence(self, start: re.Match[str]) -> _Found:
        # A fence with more after it on its line is inside a string, as JSON's "```python\n" is.
        closing = re.compile(rf"(?<![`~]){start['mark'][0]}{{3,}}+[ \t]*+(?=$|</)", re.M)
        end = closing.search(self.text, start.end())
        inside_end, after = end.span() if end else (len(self.text), len(self.text))
        inside, language = self.text[start.end() : inside_end], start["language"]
        if _DATA_LANGUAGE.fullmatch(language) or (not language and _DATA.match(inside)):
            return self._inner(inside), after
        return [Passage(self.names, self.text[start.start() : after])], after

    def _table(self, table: str) -> list[Passage]:
        header, *rows = table_rows(table) or [[]]
        found = self._inner(" | ".join(header))
        for row in rows:
            for place, cell in enumerate(row):
                # In two columns, the first often names the second.
                label = row[:1] if place and len(row) == 2 else []
                found += self._inner(cell, *header[place : place + 1], *label)
        return found

    def _pair(self, start: re.Match[str]) -> _Found:
        """Read a YAML `key: value` line, with the indented lines below it."""
        end = self._find("\n", start.end())
        value = self.text[start.end() : end].strip()
        if not self.has_pairs or value.startswith(("{", "[", "```")):
            return None, start.end("key")
        further = re.compile(rf"(?:\n++ {{{len(start['margin']) + 1}}}[^\n]*+)*+")
        below = block[0] if (block := further.match(self.text, end)) else ""
        if not value and not below:
            return None, start.end("key")
        value = "" if _BLOCK_SCALAR.fullmatch(value) else value
        return self._inner(value + textwrap.dedent(below), start["key"]), end + len(below)

    def _element(self, start: re.Match[str]) -> _Found:
        if not (tag := TAG.match(self.text, start.start())):
            return None, start.end()
        name = tag["name"].lower()
        names = () if _LAYOUT_TAGS.fullmatch(name) else (tag["name"],)
        if closing := self.closing.get(tag.start()):
            inside = self.text[tag.end() : closing.start()]
            is_escaped = "<" not in inside and ">" not in inside
            inside = without_entities(inside) if is_escaped else inside
            return self._inner(inside, *names), closing.end()
        if tag["empty"]:
            return self._inner((tag["attributes"] or "").strip(), *names), tag.end()
        if tag["closes"] or (len(name) > 1 and not names):
            return [], tag.end()
        if name.endswith("answer"):  # A stop sequence takes the closing tag.
            return self._inner(self.text[tag.end() :], *names), len(self.text)
        return None, start.end()

    def _literal(self, start: re.Match[str]) -> _Found:
        values, end = read_literal(self.text, start.start())
        if values is None:
            return None, end
        return [found for keys, text in values for found in self._inner(text, *keys)], end
