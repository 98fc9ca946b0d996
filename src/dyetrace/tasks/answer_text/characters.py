"""Normalises Unicode digits, dashes, spaces and widths, and removes invisible characters."""

import unicodedata

import regex

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
_DIGIT = regex.compile(r"(?![0-9])\d")
_GROUP_MARK = regex.compile(r"(?<=\d)[\u00a0\u2007\u2009\u202f\u066c\u2019\uff0c](?=\d{3}(?!\d))")
_VULGAR = regex.compile(r"(?<=(\d)?)(\p{dt=Fraction}|[\u2070-\u2079\xb9\xb2\xb3]{1,3}\u2044)")
# NFKC would make 108 of a ten with a raised 8, so raised and lowered characters keep their form.
_LEVEL = regex.compile(r"[^\p{dt=Super}\p{dt=Sub}]+")
_LONG_DASH = r"[\u2014\u2015\u2e3a\u2e3b]"
_DASH = regex.compile(
    rf"(?!{_LONG_DASH})[\p{{Dash_Punctuation}}\u2212\u2796\u02d7]"
    # A long dash is punctuation, unless it stands where only a sign can.
    rf"|(?<![\p{{Cased}}\d\p{{Dash}}.,)]){_LONG_DASH}(?=\$?\d)"
)
_LOOSE_SIGN = regex.compile(r"(?<=(?:^|[=:\n]|\p{L}\p{L}) ?\u2212) (?=\d)")
_CASELESS = r"[\p{Lo}\u30fc\u3005]"
_CHANGE_OF_SCRIPT = regex.compile(
    rf"(?<={_CASELESS}\p{{M}}{{0,3}})(?=[A-Za-z0-9]|-\d)|(?<=[A-Za-z0-9])(?={_CASELESS})"
)
_MARKS = str.maketrans({"\uff0c": ", ", "\u060c": ", ", "\u066b": ".", "\u2044": "/"})


def plain_characters(text: str) -> str:
    """A text with ASCII's digits, dashes, spaces and widths, and nothing invisible.

    Numbers and Latin words are set off by spaces from scripts that write none around them.
    """
    if text.isascii():
        return text
    text = _DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], "?")), visible(text))
    text = _GROUP_MARK.sub(",", text)
    text = _VULGAR.sub(lambda found: (" " if found[1] else "") + _compatible(found[2]), text)
    text = regex.sub(r"(?<=\u2044)[\u2080-\u2089]+", lambda found: _compatible(found[0]), text)
    text = _LEVEL.sub(lambda run: _compatible(run[0]), text.translate(_MARKS))
    return _CHANGE_OF_SCRIPT.sub(" ", _DASH.sub("-", _LOOSE_SIGN.sub("", text)))


def visible(text: str) -> str:
    """A text without zero-width characters, soft hyphens and marks of direction."""
    return _INVISIBLE.sub("", text)


def _compatible(text: str) -> str:
    return unicodedata.normalize("NFKC", text)
