"""ReAct: tool calls and their results, written as plain text."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dyetrace.core.chat import ToolCall
from dyetrace.protocols.content import Item

OBSERVATION = "Observation:"
_LABEL = re.compile(
    r"(?P<opens_line>^[ \t*]*(?P<bullet>(?:[-+>#]+|\d+[.)])[ *]+)?)?"
    r"Action[\s\d*]*(?P<input>Input[\s\d*]*)?:",
    re.M,
)
# `name[input]`, `name(input)` or `name: input`, on the label's own line.
_BRACKETED = re.compile(r"\s*(?!(?i:finish)\b)(\w+)(?:\[(.*)\]|\((.*)\)|: *(\S.*))", re.M)
_INPUT_END = re.compile(r"^Observation[ \d]*:", re.M)
_THOUGHT = re.compile(r"^[ *]*Thought[ \d*]*:", re.M)
_OBJECT = re.compile(r'\{\s*"')
_FENCED = re.compile(r"((?<!`)`{3,}+|^~{3,}+).*?\1", re.M | re.S)
_PADDING = " \t\r\n*"
_RESULT = re.compile(
    r"^Observation: *(.+?)\s*(?=^(?:Thought|Action|Final Answer):|\Z)", re.M | re.S
)
_FORMAT_NAMED = re.compile(r"Action[ \d*]*:|Action[ \d]*Input|action_input|Observation[ \d]*:")
# A user may ask about the format in passing, so there it must be laid out.
_FORMAT_SHOWN = re.compile(
    r"^[ \t*]*(?:Action|Observation)[ \d*]*:|Action[ \d]*Input[ \d*]*:|[\"'`]action_input", re.M
)


@dataclass(frozen=True)
class Action:
    """A tool call written in a reply's text, and its position. The call has no id."""

    call: ToolCall
    start: int
    end: int


def is_asked_for(items: Sequence[Item], stops: object) -> bool:
    """Whether a request shows that its app reads actions out of a reply's text."""
    signs = {"system": _FORMAT_NAMED, "user": _FORMAT_SHOWN}
    return "Observation" in str(stops) or any(
        signs[i.role].search(i.text) for i in items if i.role in signs and not i.is_passage
    )


def actions(text: str, *, asked: bool = True) -> list[Action]:
    """Each call that a reply writes.

    Unless the app `asked` for the format, one in a code fence, in a list or in mid-line is only
    an example.
    """
    if "Action" not in text and "action_input" not in text:
        return []
    # Only an action's start must be outside any fence: its input may well be in one.
    sought = text if asked else _FENCED.sub(lambda fence: "`" * len(fence[0]), text)
    found = list(_labelled(text, sought, asked))
    found += [
        each
        for each in _objects(text)
        if sought[each.start] == "{" and not any(o.start <= each.start < o.end for o in found)
    ]
    return sorted(found, key=lambda each: each.start)


def keeping(text: str, first: Action, kept: Sequence[Action]) -> str:
    """A reply up to its `first` action, and then only the `kept` ones."""
    text = text[: first.start] + "\n".join(text[each.start : each.end] for each in kept)
    return text.rstrip() + ("\n```" if text.count("```") % 2 else "")


def final_answer(text: str) -> str | None:
    _, marker, answer = text.rpartition("Final Answer:")
    return answer.strip() if marker else None


def observations(text: str) -> list[tuple[int, int]]:
    """The start and end of each observation in a text."""
    return [found.span(1) for found in _RESULT.finditer(text)]


def _labelled(text: str, sought: str, anywhere: bool) -> Iterator[Action]:
    """`Action: name` with its `Action Input:`, and an action with its input on the same line."""
    labels = list(_LABEL.finditer(sought))
    heads = [
        (label, after if after and after["input"] else None)
        for label, after in zip(labels, [*labels[1:], None], strict=False)
        if not label["input"] and (anywhere or (_opens_line(label) and not label["bullet"]))
        if (after and after["input"]) or _is_inline(text, label, anywhere)
    ]
    end = 0
    for place, (label, given) in enumerate(heads):
        if label.start() < end:  # It is part of the input of the action before.
            continue
        if given:
            later = (heads[n] for n in range(place + 1, len(heads)))
            following = next((h[0].start() for h in later if any(map(_opens_line, h))), None)
            end = _input_end(text, given.end(), following)
            name = text[label.end() : given.start()].strip(_PADDING)
            arguments = text[given.end() : end].lstrip(_PADDING)
            yield Action(ToolCall(name, arguments or "{}"), label.start(), end)
        elif bracketed := _BRACKETED.match(text, label.end()):
            end = bracketed.end()
            arguments = "".join(bracketed.groups("")[1:])
            yield Action(ToolCall(bracketed[1], arguments or "{}"), label.start(), end)


def _is_inline(text: str, label: re.Match[str], asked: bool) -> bool:
    """Whether the input is on the label's line. Unless `asked`, only `name[input]` counts."""
    found = _BRACKETED.match(text, label.end())
    return found is not None and (asked or found[2] is not None)


def _opens_line(label: re.Match[str] | None) -> bool:
    return label is not None and label["opens_line"] is not None


def _input_end(text: str, start: int, next_action: int | None) -> int:
    """Where an action's input ends: at an observation or the next step, less a closing fence."""
    end = len(text) if next_action is None else next_action
    if result := _INPUT_END.search(text, start, end):
        end = result.start()
    elif next_action is not None and (thought := _THOUGHT.search(text, start, end)):
        end = thought.start()
    given = text[start:end].rstrip()
    if given.count("```") % 2:
        given = given.removesuffix("```").rstrip()
    return start + len(given)


def _objects(text: str) -> Iterator[Action]:
    """`{"action": name, "action_input": input}`."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for opening in _OBJECT.finditer(text) if "action_input" in text else ():
        if opening.start() < end:
            continue
        try:
            step, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if step.get("action") not in (None, "Final Answer"):
            call = ToolCall(str(step["action"]), json.dumps(step.get("action_input")))
            yield Action(call, opening.start(), end)
