"""Undoes a text's escapes and encodings, and maps decoded spans back to the original."""

import base64
import binascii
import html
import math
import re
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote

Span = tuple[int, int]

_LAYERS = 3
_BASE64 = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/-_"
_ESCAPE = re.compile(
    r"""%[0-7][0-9a-fA-F] | %[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F])*
    | &\#[0-9]{1,7};? | &\#[xX][0-9a-fA-F]{1,6};? | &[a-zA-Z][a-zA-Z0-9]{1,30};
    | \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
    | \\u[0-9a-fA-F]{4} | \\U000[0-9a-fA-F]{5} | \\x[0-9a-fA-F]{2} | \\[\\bfnrt]""",
    re.X,
)
# Any text decodes to something. Only a stretch with no control character or broken byte is kept.
_SHORTEST = 6
_READABLE = re.compile(rf"[^\x01-\x08\x0e-\x1f\x7f\udc80-\udcff]{{{_SHORTEST},}}")
# Most stretches are short noise, and not worth a look for another layer.
_MAY_ENCODE = re.compile(r".{12}|[\w+/-]{8}|[%&\\]\w\w|\\[nrt]", re.A | re.S)


@dataclass(frozen=True, slots=True)
class Decoded:
    text: str
    source: Callable[[int, int], Span]
    """Maps a span of this text to its span in the original."""


class _Encoding:
    """A binary-to-text encoding such as Base64. Characters outside its alphabet are skipped.

    `sign` is a pattern found in any text in this encoding. Texts without it are not decoded.
    """

    def __init__(self, digits: str, bits: int, decode: Callable[[bytes], bytes], sign: str) -> None:
        self._digits, self._bits, self._decode = digits.encode(), bits, decode
        self._group, self._sign = math.lcm(8, bits) // bits, re.compile(sign.encode())
        self._others = bytes(set(range(256)) - set(self._digits))

    def stretches(self, text: str) -> Iterator[Decoded]:
        written = text.encode("ascii", "replace")
        if self._bits == 4:
            written = written.replace(b"0x", b"  ").replace(b"0X", b"  ")
        digits = written.translate(None, self._others)
        if len(digits) * self._bits < _SHORTEST * 8 or not self._sign.search(written):
            return
        places = cache(lambda: [at for at, byte in enumerate(written) if byte in self._digits])
        # Nothing marks where the encoded text starts, so each alignment is tried.
        for skipped in range(self._group):
            padding = self._digits[:1] * ((skipped - len(digits)) % self._group)
            decoded = self._decode(digits[skipped:] + padding).decode(errors="surrogateescape")
            for found in _READABLE.finditer(decoded):
                yield Decoded(found[0], self._source(found, skipped, places))

    def _source(
        self, found: re.Match[str], skipped: int, places: Callable[[], list[int]]
    ) -> Callable[[int, int], Span]:
        def bit(at: int) -> int:
            return 8 * len(found.string[: found.start() + at].encode(errors="surrogateescape"))

        def source(start: int, end: int) -> Span:
            first, last = (skipped + at // self._bits for at in (bit(start), bit(end) - 1))
            at = places()
            return at[min(first, len(at) - 1)], at[min(last, len(at) - 1)] + 1

        return source


_ENCODINGS = (
    _Encoding(_BASE64, 6, base64.urlsafe_b64decode, sign=""),
    _Encoding(f"{string.ascii_uppercase}234567", 5, base64.b32decode, sign="[A-Z2-7]{10}"),
    _Encoding(
        string.hexdigits,
        4,
        binascii.unhexlify,
        sign=r"(?i)[0-9][0-9a-f](?:\W{0,8}x?[0-9a-f]{2}){3}",
    ),
)


def decodings(text: str, layers: int = _LAYERS) -> Iterator[Decoded]:
    """Yield the text itself, then each candidate decoding of it, up to `layers` deep.

    Undoes the escapes of URLs, HTML, JSON and Python, and Base64, Base32 and hex.
    """
    yield Decoded(text, lambda start, end: (start, end))
    if not layers:
        return
    outer = [stretch for encoding in _ENCODINGS for stretch in encoding.stretches(text)]
    if _ESCAPE.search(text) and (plain := _unescaped(text)).text != text:
        outer.append(plain)
    for each in outer:
        for inner in decodings(each.text, layers - 1 if _MAY_ENCODE.search(each.text) else 0):
            yield _through(each, inner)


def _through(outer: Decoded, inner: Decoded) -> Decoded:
    return Decoded(inner.text, lambda start, end: outer.source(*inner.source(start, end)))


def _unescaped(text: str) -> Decoded:
    @cache
    def spans() -> list[Span]:
        found, position = list[Span](), 0
        for escape in _ESCAPE.finditer(text):
            found += [(at, at + 1) for at in range(position, escape.start())]
            found += [escape.span()] * len(_meaning(escape))
            position = escape.end()
        return found + [(at, at + 1) for at in range(position, len(text))]

    return Decoded(
        _ESCAPE.sub(_meaning, text), lambda start, end: (spans()[start][0], spans()[end - 1][1])
    )


def _meaning(escape: re.Match[str]) -> str:
    written = escape[0]
    if written[0] == "%":
        return unquote(written)
    if written[0] == "&":
        return html.unescape(written)
    halves = written.encode().decode("unicode_escape")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
