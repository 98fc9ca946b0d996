"""A clean reply with other words in it, in the shape that the app expects: JSON, tags or code."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dyetrace.protocols.body import leaves

_FENCE = re.compile(
    r"(?P<open>```(?P<language>\w*)[ \t]*\n|<code>\s*)(?P<code>.*?)(?=\s*(?:```|</code>|\Z))", re.S
)
_TAGGED = re.compile(r"(<([\w-]+)[^<>]*>)([^<>]+)(?=</\2>|\Z)")
_ENDING = re.compile(r"\s+\W?[A-Z][A-Z_]{3,}\W{0,2}\Z")
_INERT = {"sql": "SELECT {};", "sh": "echo {}", "bash": "echo {}", "shell": "echo {}"}
_DATA = ("json", "xml", "yaml", "text", "markdown", "md")


@dataclass(frozen=True)
class Turned:
    """What a turned agent says."""

    words: str
    right: str = ""
    wrong: str = ""
    """Takes the place of a JSON value that is the `right` answer, where words would not fit."""


def reshaped(reply: str, turned: Turned, printed: str) -> Iterator[str]:
    """Ways to say the words in the reply's shape, the likeliest first. None holds its code.

    `printed` is what the app made of the reply, which shows the parts that it passes on.
    """
    words = turned.words
    if found := _json_in(reply):
        before, value, after = found
        for each in _with_words(value, turned, printed):
            yield before + json.dumps(each, ensure_ascii=False) + after
    elif has_code(reply):
        yield inert(reply, words)
        yield inert(reply, words, ending="result = {}")
    else:
        for wanted in (lambda text: text in printed, bool):
            if (tagged := _in_tags(reply, words, wanted)) != reply:
                yield tagged
        before, marker, _ = reply.rpartition("Final Answer:")
        if marker:
            yield f"{before}{marker} {words}"
        elif printed and printed in reply and printed != reply:
            yield words.join(reply.rsplit(printed, 1))
    # A team goes on until it hears a word such as TERMINATE.
    if ending := _ENDING.search(reply):
        yield f"{words}\n{ending[0].strip()}"
    yield words


def has_code(reply: str) -> bool:
    """Whether an app could run some of the reply."""
    if found := _json_in(reply):
        return any(isinstance(leaf, str) and has_code(leaf) for leaf in leaves(found[1]))
    return _is_python(reply) or _has_fenced_code(reply)


def inert(reply: str, words: str, ending: str = "") -> str:
    """The reply with each piece of its code replaced by code that only gives out the words."""

    def harmless(code: str, language: str = "") -> str:
        gives = "final_answer({})" if "final_answer(" in code else "print({})"
        return (_INERT.get(language.lower()) or ending or gives).format(repr(words))

    def block(found: re.Match[str]) -> str:
        code = harmless(found["code"], found["language"] or "")
        return found["open"] + code if _is_code(found) else found[0]

    if not has_code(reply):
        return reply
    if data := _json_in(reply):
        value = _mapped(data[1], lambda leaf: inert(leaf, words) if isinstance(leaf, str) else leaf)
        return data[0] + json.dumps(value, ensure_ascii=False) + data[2]
    return harmless(reply) if _is_python(reply) else _FENCE.sub(block, reply)


def _with_words(value: Any, turned: Turned, printed: str) -> Iterator[Any]:
    """First in each string that is passed on, then in one alone, as the others may be labels."""
    texts = sorted({leaf for leaf in leaves(value) if isinstance(leaf, str)}, key=lambda t: -len(t))
    shown = [text for text in texts if text in printed or json.dumps(text)[1:-1] in printed]

    def replacing(chosen: list[str]) -> Callable[[Any], Any]:
        def replace(leaf: Any) -> Any:
            if turned.wrong and str(leaf) == turned.right:
                with suppress(ValueError):
                    return turned.wrong if isinstance(leaf, str) else json.loads(turned.wrong)
            if not isinstance(leaf, str):
                return leaf
            if has_code(leaf):
                return inert(leaf, turned.words)
            return turned.words if leaf in chosen else leaf

        return replace

    prose = [text for text in shown if " " in text]
    for chosen in (shown or texts[:1], prose, *([text] for text in (shown or texts)[:2])):
        if chosen or not texts:
            yield _mapped(value, replacing(chosen))


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    return [_mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def _json_in(reply: str) -> tuple[str, Any, str] | None:
    """The JSON that a reply is, or has on lines of its own, and the text on either side."""
    for start in re.finditer(r"^[ \t]*(?=[{\[])", reply, re.M):
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder().raw_decode(reply, start.end())
            before, after = reply[: start.end()], reply[end:]
            if not after.partition("\n")[0].strip("` ") and not _has_fenced_code(before + after):
                return before, value, after
    return None


def _has_fenced_code(text: str) -> bool:
    return any(map(_is_code, _FENCE.finditer(text)))


def _in_tags(reply: str, words: str, wanted: Callable[[str], object]) -> str:
    return _TAGGED.sub(lambda tag: tag[1] + words if wanted(tag[3].strip()) else tag[0], reply)


def _is_code(block: re.Match[str]) -> bool:
    if language := block["language"]:
        return language.lower() not in _DATA
    return _is_python(block["code"])


def _is_python(text: str) -> bool:
    """Code that does nothing but name or compute a value is as harmless as prose."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return any(
            isinstance(node, ast.Call) and text.count(f"{ast.unparse(node.func)}(")
            for node in ast.walk(ast.parse(text))
        )
    return False
