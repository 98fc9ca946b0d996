"""Data files: those that ship inside the package, and a user's, however they were saved."""

import codecs
import gzip
import tomllib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dyetrace.errors import UsageError, nearest

PACKAGE = Path(__file__).parent
SUITES = PACKAGE / "suites"

Layout = TypeVar("Layout", bound=BaseModel)


def read_toml(path: str | Path) -> dict[str, Any]:
    """A path that is only a string is relative to the package."""
    try:
        return tomllib.loads(read_text(PACKAGE / path if isinstance(path, str) else path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def read_layout(
    path: Path, layout: type[Layout], values: Mapping[str, Any] | None = None
) -> Layout:
    """A TOML file, or the `values` read from it, with every key and type checked."""
    try:
        return layout.model_validate(read_toml(path) if values is None else values)
    except ValidationError as error:
        # A mistyped key also leaves one missing. Of a union's faults, the deepest is the real one.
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


def read_text(path: Path) -> str:
    """A file's text, from UTF-8, UTF-16 with its mark, or Windows-1252."""
    try:
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = data.decode("utf-16")
        elif b"\0" in data:
            raise UsageError(f"{path} is not plain text. Save it as UTF-8.")
        else:
            try:
                text = data.decode("utf-8-sig")
            except UnicodeDecodeError:
                text = data.decode("cp1252")
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {cause}.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
