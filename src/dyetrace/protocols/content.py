"""Finding the texts in a message's content blocks, in any wire format."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from dyetrace.core.chat import ToolCall, read_object, well_formed
from dyetrace.protocols.body import Json

Role = Literal["system", "user", "assistant", "tool"]

_PLAIN = (None, "text", "input_text", "output_text")
_MEDIA = re.compile(r"(input_|output_)?(image|audio|video)(_url)?|computer_screenshot")
# What the model wrote itself, what only the provider can read, and what names a tool.
_NOT_FROM_OUTSIDE = re.compile(
    r"refusal|(redacted_)?thinking|reasoning|compaction|fallback|tool_(reference|addition|removal)"
    r"|(server|mcp)_tool_use|(web_search|tool_search|advisor|\w*code_execution)_tool_result"
)
_FILES = ("file", "input_file", "container_upload")
_PASSAGES = ("search_result", "document", "web_fetch_tool_result", "mcp_tool_result")
_STRUCTURE = re.compile(
    r"(\w+_)?(type|id|url|uri|status|signature|at|role|name)|source|encrypted_\w+|ttl|mode|detail"
)
_LONGEST_WORD = 200
"""A longer run of ASCII with no space in it is taken for encoded data."""


@dataclass(eq=False)
class Item:
    """One text in a request or a response, which is at `holder[key]`."""

    role: Role
    holder: Any
    key: str | int
    name: str = ""
    """The speaker's name, where the app gives one."""
    call_id: str = ""
    tool: str = ""
    """Set on a tool call, whose text is its arguments."""
    entry: Json | None = None
    """The whole of a tool call or of a result. A legacy `function_call` has none."""
    is_passage: bool = False
    """True for an attachment, such as a document, rather than the speaker's own words."""
    text: str = field(init=False)

    def __post_init__(self) -> None:
        value = self._value
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        self.text = well_formed(text)

    @property
    def call(self) -> ToolCall:
        return ToolCall(well_formed(self.tool), self.text or "{}", self.call_id)

    def can_hold(self, text: str) -> bool:
        """Whether `text` can replace this item: a JSON object needs another object."""
        return isinstance(self._value, str) or read_object(text) is not None

    def write(self, text: str) -> None:
        """Replace the text in the body."""
        self.text = text
        if isinstance(self._value, str):
            self.holder[self.key] = text
        elif self.role == "tool":  # A defense may turn a result that must be JSON into prose.
            self.holder[self.key] = read_object(text) or {"output": text}
        else:
            self.holder[self.key] = json.loads(text)

    @property
    def _value(self) -> object:
        holder, key = self.holder, self.key
        value = holder.get(key) if isinstance(holder, dict) else holder[key]
        return "" if value is None else value


@dataclass(frozen=True)
class Unread:
    """Something in a request that the model may read, and the gateway cannot read in full."""

    note: str


def texts(
    role: Role, holder: Json, key: str, name: str = "", call_id: str = ""
) -> Iterator[Item | Unread]:
    """The texts in `holder[key]`, which is a string, a block or a list of blocks."""
    content = holder.get(key)
    if isinstance(content, str):
        yield Item(role, holder, key, name, call_id)
    elif isinstance(content, dict):
        yield from block_texts(role, content, name, call_id)
    elif isinstance(content, list):
        for place, block in enumerate(content):
            if isinstance(block, str):
                yield Item(role, content, place, name, call_id)
            else:
                yield from block_texts(role, block, name, call_id)


def result_texts(entry: Json, key: str, call_id: str, name: str = "") -> Iterator[Item | Unread]:
    """The parts of one tool's result."""
    for each in texts("tool", entry, key, name, call_id):
        if isinstance(each, Item):
            each.entry = entry
        yield each


def block_texts(
    role: Role, block: Json, name: str = "", call_id: str = ""
) -> Iterator[Item | Unread]:
    """The texts in a block. An unknown type yields all its strings, and an `Unread` note."""
    kind = block.get("type")
    if kind in _PLAIN and isinstance(block.get("text"), str):
        yield Item(role, block, "text", name, call_id)
        return
    if _MEDIA.fullmatch(str(kind)) or _NOT_FROM_OUTSIDE.fullmatch(str(kind)):
        return
    source = block.get("source") if kind == "document" else None
    is_file = isinstance(source, dict) and source.get("type") in ("base64", "url", "file")
    if is_file or kind in _FILES:
        yield file_note(kind)
    elif kind not in _PASSAGES:
        yield _unknown_note(kind)
    yield from () if kind in _FILES else _passages(role, block, name, call_id)


def unknown_texts(role: Role, kind: str, block: Json, call_id: str = "") -> Iterator[Item | Unread]:
    yield _unknown_note(kind)
    yield from _passages(role, block, "", call_id)


def file_note(kind: object) -> Unread:
    return Unread(f"A request holds a file, in a `{kind}` block. Its content is not screened.")


def strings(value: object) -> Iterator[tuple[Any, str | int]]:
    """The container and key of each readable string in a JSON value, titles last."""
    if isinstance(value, dict):
        kind = str(value.get("type"))
        if kind == "base64" or _MEDIA.fullmatch(kind):
            return
        places: list[tuple[Any, Any]] = sorted(value.items(), key=lambda pair: pair[0] == "title")
    else:
        places = list(enumerate(value)) if isinstance(value, list) else []
    for key, inner in places:
        if not isinstance(inner, str):
            yield from strings(inner)
        elif _is_words(str(key), inner):
            yield value, key


def role_of(message: Json) -> Role:
    role = message.get("role")
    if role in ("system", "developer"):
        return "system"
    if role == "function":
        return "tool"
    return role if role in ("assistant", "tool") else "user"


def _unknown_note(kind: object) -> Unread:
    return Unread(
        f"A request holds a block of the unknown type `{kind}`. Its strings are screened as a "
        "tool's result, and anything else in it is not."
    )


def _passages(role: Role, block: Json, name: str, call_id: str) -> Iterator[Item]:
    for holder, key in strings(block):
        yield Item(role, holder, key, name, call_id, is_passage=role in ("user", "assistant"))


def _is_words(key: str, text: str) -> bool:
    if key == "text" or not text.isascii() or len(text.split(maxsplit=1)) > 1:
        return True
    return 0 < len(text) <= _LONGEST_WORD and not _STRUCTURE.fullmatch(key)
