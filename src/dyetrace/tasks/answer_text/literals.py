"""Extracts the values from JSON, and from objects as Python or JavaScript prints them.

The reader is lenient, since a model's JSON may be cut short or hold raw line breaks and LaTeX.
"""

import re

_STRING = r"""b?(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_NAME = r"[^\W\d][\w.]{0,80}+"
_KEYWORD = r"[a-z_]\w{1,80}+=(?!=)"
OPENING = (
    r"""(?<!\\)\{\s*+["']|(?<![\w\\}^])\{\s*+[A-Za-z_]\w{1,80}+: """
    r"""|(?<![\w\\\])])\[[\s\[(]{0,40}+(?:["']|\{\s*+["']|[A-Z]\w{1,80}+\(\w{2,80}+=)"""
    r"""|(?<!\S)"\[?\{\\"|^\(["']"""
    rf"""|(?<![\w\\.])[A-Z]\w{{1,80}}+\(\s*+{_KEYWORD}|(?<!\S){_KEYWORD}"""
)
"""A pattern for the places at which `read_literal` is worth trying."""

_TOKEN = re.compile(
    rf"""[\s,:]*+(?:
        (?P<key>{_STRING})\s*+: | (?P<string>{_STRING}) | (?P<cut>["'].*)
        | (?P<keyword>{_NAME})(?:=(?!=)|:\ ) | (?P<open>(?:{_NAME})?\(|[\[{{]) | (?P<close>[)\]}}])
        | (?P<atom>-?\d[\w.+/-]*+|{_NAME}|\.\.\.) | <[\w.]++:\ (?P<member>[^<>\n]*+)>
        | <[^<>\n]*+>
    )""",
    re.X | re.S,
)
_NEXT_KEYWORD = re.compile(rf",? {_KEYWORD}")
_LINE_END = re.compile(r"[ \t]*+(?:\n|\Z)")
_WHOLE_STRING = re.compile(_STRING, re.S)
# In "\boxed" and "\times", the writer forgot to double the backslash.
_ESCAPE = re.compile(
    r"""\\(?!t(?:ext(?:bf)?\{|imes\b|heta\b|frac\b)|right\b|neq\b)"""
    r"""(u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|x[0-9a-fA-F]{2}|[nrt"'\\/])"""
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_NOTHING = ("null", "None", "undefined", "...")
_MOST_KEYS = 8

Value = tuple[tuple[str, ...], str]
"""The keys that lead to a value, the outermost first, and its text."""


def read_literal(text: str, start: int) -> tuple[list[Value] | None, int]:
    """The values of the object at `start`, and where reading ended. `None` if it is no object."""
    values: list[Value] = []
    outer: list[tuple[str, ...]] = []
    keys: tuple[str, ...] = ()
    position, keyed, quoted, awaited = start, False, False, False
    while token := _TOKEN.match(text, position):
        kind = token.lastgroup
        said = token[kind] if kind else ""
        is_word = kind == "atom" and said[0].isalpha() and not awaited
        if (kind == "close" and not outer) or (not keyed and (kind == "cut" or is_word)):
            break
        position, awaited = token.end(), kind in ("key", "keyword")
        if awaited:
            key = unquoted(said) if kind == "key" else said
            keys, keyed = (*(outer[-1] if outer else ()), key or "")[-_MOST_KEYS:], True
            continue
        if kind == "open":
            outer.append(keys)
            continue
        if kind == "close":
            keys = outer.pop()
        elif kind in ("string", "cut", "member"):
            string = unescaped(said[1:]) if kind == "cut" else unquoted(said)
            values.append((keys, said if string is None else string))
            quoted = True
        elif said and said not in _NOTHING:
            values.append((keys, said))
        # With no brackets, as in `answer='B' confidence=0.9`, an object ends with its last pair.
        if not outer and not (keys and _NEXT_KEYWORD.match(text, position)):
            break
    if text[start] in "[{(":
        is_object = keyed or (quoted and not outer and text[start] != "{")
    else:  # `area=18 cm` and `total=9*2` are arithmetic.
        is_object = quoted or bool(values and _LINE_END.match(text, position))
    return values if is_object else None, position


def unquoted(text: str) -> str | None:
    """The contents of a text that is one string literal."""
    return unescaped(text.removeprefix("b")[1:-1]) if _WHOLE_STRING.fullmatch(text) else None


def unescaped(text: str) -> str:
    """A text with the characters that its backslash escapes stand for."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if code[1:] else _CONTROLS.get(code, code)

    if "\\" not in text:
        return text
    # JSON writes an emoji as two escapes, which only UTF-16 joins.
    return (
        _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
