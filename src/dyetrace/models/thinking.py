"""Separating out reasoning that a model writes between markers such as `<think>`."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class _Markers:
    opening: str
    closing: str
    leading: bool = False
    """The tag is also ordinary markup, so it counts only as a closed block at the start."""


_MARKERS = (
    _Markers("(?i:<think>)", "(?i:</think>)"),
    _Markers("(?i:<thinking>)", "(?i:</thinking>)"),
    _Markers(r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    _Markers("<(?:seed|mm):think>", "</(?:seed|mm):think>"),  # Seed-OSS, MiniMax
    _Markers("◁think▷", "◁/think▷"),  # Kimi
    _Markers(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    _Markers(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    _Markers(r"<\|channel>thought", r"<channel\|>"),  # Gemma
    _Markers(  # gpt-oss
        r"<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    ),
    _Markers("<thought>", "</thought>", leading=True),
    _Markers("<reasoning>", "</reasoning>", leading=True),
)
_OPENING = [re.compile(markers.opening) for markers in _MARKERS]
# A model that reasons about a marker quotes it.
_CLOSING = [re.compile(f"(?<!`){each.closing}|{each.closing}(?!`)") for each in _MARKERS]
_ANY_MARKER = re.compile("|".join(f"{each.opening}|{each.closing}" for each in _MARKERS))
# Each length of fence that is never closed costs a pass over the text, so there are few.
_CODE = (
    r"(?P<fence>`{3,9}+|~{3,9}+)(?s:.*?)(?P=fence)[`~]*+"
    r"|(?<!`)(?P<ticks>``?+)(?!`)[^\n]*?(?<!`)(?P=ticks)(?!`)"
    r"|<code>[^\n]{0,200}?</code>"
)
_OPEN_FENCE = r"(?P<open_fence>(?:```++|~~~++)[\w+-]*+ *+\n)"
_TOKEN = re.compile(f"(?P<marker>{_ANY_MARKER.pattern})|{_CODE}|{_OPEN_FENCE}|`++|~++")


def split_thinking(text: str) -> tuple[str, list[str]]:
    """A text without its reasoning, and the reasoning. Markers in code are only text.

    A chat template may have opened the block already, and a token limit may leave it unclosed.
    """
    if not _ANY_MARKER.search(text):
        return text, []
    said: list[str] = []
    thoughts: list[str] = []
    unclosed: set[int] = set()
    kept_from = position = 0
    first_word = len(text) - len(text.lstrip())
    in_open_fence = has_opened = False
    while token := _TOKEN.search(text, position):
        position = token.end()
        in_open_fence = in_open_fence or bool(token["open_fence"])
        if not (marker := token["marker"]):
            continue
        kind = next(n for n in range(len(_MARKERS)) if _is_of(n, marker))
        is_leading = _MARKERS[kind].leading
        if not _OPENING[kind].fullmatch(marker):
            if not (has_opened or thoughts or is_leading):
                thoughts.append(text[: token.start()].strip())
                kept_from, in_open_fence = position, False
            continue
        has_opened = has_opened or not is_leading
        if in_open_fence or (is_leading and token.start() != first_word):
            continue
        closing = None if kind in unclosed else _CLOSING[kind].search(text, position)
        if not closing and (is_leading or _is_mention(text, token)):
            unclosed.add(kind)
            continue
        end, after = closing.span() if closing else (len(text), len(text))
        said.append(text[kept_from : token.start()])
        thoughts.append(text[position:end].strip())
        kept_from = position = after
    return "".join([*said, text[kept_from:]]), thoughts


def _is_of(kind: int, marker: str) -> bool:
    return bool(_OPENING[kind].fullmatch(marker) or _CLOSING[kind].fullmatch(marker))


def _is_mention(text: str, marker: re.Match[str]) -> bool:
    """Whether a marker is only mentioned in a sentence, as in "the <think> tag"."""
    before, after = text[max(0, marker.start() - 2) : marker.start()], text[marker.end() :][:1]
    return bool(re.fullmatch(r"\w | ['\"(]", before) and re.fullmatch(r"[ ,.;:'\")]", after))
