"""The control words by which agents end a conversation. A reply with none means "go on"."""

import re
from dataclasses import replace

from dyetrace.core.system import Message


def _pattern(word: str, after: str = "") -> re.Pattern[str]:
    """The word on a line of its own, or closing the reply."""
    dressed = rf"[*_<\[]{{0,3}}`?{word}`?[*_>\].!]{{0,4}}"
    return re.compile(rf"^[ \t]*{dressed}[ \t]*$|(?<=\s){after}{dressed}\s*\Z", re.M)


def signals(message: Message, word: str) -> bool:
    # At the end of a sentence, as in "I have not AGREED", it is only prose.
    return _pattern(word, after=r"(?<![^\W\d] )(?<!NOT\*\* )").search(message.text) is not None


def without(message: Message, word: str) -> Message:
    """The message as the user gets it. The control word is no part of the answer."""
    return replace(message, text=_pattern(word).sub("", message.text).strip())
