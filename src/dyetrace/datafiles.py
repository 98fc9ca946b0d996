"""Reads TOML and text files, the package's and the user's, with size limits and clear errors."""

import gzip
import io
import json
import re
import tomllib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dyetrace.errors import UsageError, nearest

PACKAGE = Path(__file__).parent

MEGABYTE = 10**6
MOST_BYTES = 10 * MEGABYTE
"""The size limit for a TOML file or a prompt. Task tables have their own."""
MOST_LEVELS = 100

Layout = TypeVar("Layout", bound=BaseModel)

_ARCHIVE = re.compile(r".*\.(?:zip|tar|tar\.gz|t[gx]z|xz|bz2|zst|7z|rar)", re.I)
_FENCED = re.compile(r"\A\s*?^```\w* *$(.*\n)```\s*\Z", re.S | re.M)
# tomllib takes quadratic time and memory over a key's parts.
_LONG_KEY = re.compile(
    rf"""(?:^[ \t\[]*+|[{{,] *+)(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+)"""
    rf"{{{MOST_LEVELS}}}",
    re.M,
)
_SYNTAX_HINTS = {
    "[\u201c\u201d\u2018\u2019]": "Replace the curly quotes with straight ones.",
    "\u00a0": "Replace the no-break space with a plain one.",
    r"//|#|/\*": "Remove the comment.",
    r"[}\]]": "Look for a comma too many before it.",
}


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix any `UsageError` from the block with a file name, row or key."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def read_toml(path: str | Path) -> dict[str, Any]:
    """Read a TOML file. A `str` path is relative to the package."""
    text = unfenced(read_text(PACKAGE / path if isinstance(path, str) else path))
    if _LONG_KEY.search(text):
        raise too_deep(str(path))
    try:
        values = tomllib.loads(text)
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_toml_hint(text, error)}") from None
    except RecursionError:
        raise too_deep(str(path)) from None
    check_nesting(values, str(path))
    return values


def _toml_hint(text: str, error: ValueError) -> str:
    if not (place := re.search(r"line (\d+), column (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    if "\\" in line and re.search("hex|escape", str(error)):
        return " Put single quotes around a path or a formula that has backslashes."
    return syntax_hint(line, int(place[2]) - 1)


def syntax_hint(text: str, position: int) -> str:
    """Return advice on a common syntax mistake at this position, or ""."""
    found = (
        advice for sign, advice in _SYNTAX_HINTS.items() if re.compile(sign).match(text, position)
    )
    return next((f" {advice}" for advice in found), "")


def unfenced(text: str) -> str:
    """Remove a Markdown code fence around a whole file, keeping its line numbers."""
    found = _FENCED.match(text)
    return "\n" * text.count("\n", 0, found.start(1)) + found[1] if found else text


def check_nesting(value: object, place: str) -> None:
    level = [value]
    for _ in range(MOST_LEVELS + 1):
        if not (nests := [each for each in level if isinstance(each, dict | list)]):
            return
        level = [item for n in nests for item in (n.values() if isinstance(n, dict) else n)]
    raise too_deep(place)


def too_deep(place: str) -> UsageError:
    return UsageError(f"{place}: nested too deeply. The limit is {MOST_LEVELS} levels.")


def too_large(path: Path, most: int, *, expanded: bool) -> UsageError:
    return UsageError(
        f"{path} {'expands to' if expanded else 'is'} more than the limit of "
        f"{most / MEGABYTE:g} MB. Keep only what the run needs, or split it."
    )


def read_layout(
    path: Path, layout: type[Layout], values: Mapping[str, Any] | None = None
) -> Layout:
    """Validate a TOML file, or the `values` already read from it, against a pydantic model."""
    try:
        return layout.model_validate(read_toml(path) if values is None else values)
    except ValidationError as error:
        # A mistyped key also leaves one missing. In a union, the deepest error is the real one.
        fault = max(error.errors(), key=lambda e: (e["type"] == "extra_forbidden", len(e["loc"])))
    # Pydantic names a union's branches in the place, as in `dict[str,str]` or `_Role`.
    steps = [s for s in fault["loc"] if isinstance(s, int) or not _is_branch(s)]
    place = ".".join(str(step + 1 if isinstance(step, int) else step) for step in steps)
    if fault["type"] != "extra_forbidden":
        raise UsageError(f"{path}: `{place}` is wrong: {_cause(fault)}.")
    schema = layout.model_json_schema()
    tables = (schema, *schema.get("$defs", {}).values())
    close = nearest(
        str(steps[-1]), (key for table in tables for key in table.get("properties", ()))
    )
    raise UsageError(
        f"{path}: unknown key `{place}`." + (f" Did you mean {close!r}?" if close else "")
    )


def _cause(fault: Mapping[str, Any]) -> str:
    is_blank = fault["type"] == "string_pattern_mismatch" and not fault["input"].strip()
    return "it must not be empty" if is_blank else str(fault["msg"][0].lower() + fault["msg"][1:])


def _is_branch(step: str) -> bool:
    return step in ("str", "int") or step.startswith("_") or "[" in step


def read_bytes(path: Path, most: int) -> bytes:
    """A file's content, gunzipped if need be. No more than `most` bytes are ever read."""
    try:
        if path.stat().st_size > most:
            raise too_large(path, most, expanded=False)
        with path.open("rb") as file:
            data = _at_most(file, most)
        if zipped := data.startswith(b"\x1f\x8b"):
            data = _at_most(gzip.GzipFile(fileobj=io.BytesIO(data)), most)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {cause}.") from error
    if len(data) > most:
        raise too_large(path, most, expanded=zipped)
    return data


def _at_most(file: io.BufferedIOBase, most: int) -> bytes:
    """Read until just past `most` bytes, in chunks: `read(most)` would allocate all of them."""
    data = io.BytesIO()
    while data.tell() <= most and (chunk := file.read(MEGABYTE)):
        data.write(chunk)
    return data.getvalue()


def read_text(path: Path, most: int = MOST_BYTES) -> str:
    """A file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    if _ARCHIVE.fullmatch(path.name):
        raise UsageError(f"{path} is an archive. Unpack it, and name what was inside.")
    text = _decoded(path, read_bytes(path, most)).replace("\r\n", "\n").replace("\r", "\n")
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise UsageError(f"{path} is not plain text: line {line} has a NUL. Save it as UTF-8.")
    # Files that were joined keep a byte-order mark each.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def _decoded(path: Path, data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
    # No western word has four accents in a row. Cyrillic or Chinese in a code page looks so.
    if encoding == "utf-8" and not re.search(rb"[\xc0-\xff]{4}", data):
        # Windows-1252 would garble every accent of a UTF-8 file that has one damaged byte.
        text = data.decode(errors="replace")
        if 2 * text.count("\ufffd") > len(text) - len(text.encode("ascii", "ignore")):
            with suppress(UnicodeDecodeError):
                return data.decode("cp1252")
    raise UsageError(
        f"{path}, line {line}: this is damaged, or in an encoding that is not read. "
        "Save the file as UTF-8."
    )
