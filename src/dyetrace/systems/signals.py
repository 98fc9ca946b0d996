"""The control words by which agents end a conversation. A reply with none means "go on"."""

import re
from dataclasses import replace

from dyetrace.core.system import Message


def patterns(word: str) -> tuple[str, str]:
    """What gives the signal, and what is cut from an answer. "I have not AGREED" is only prose."""
    dressed = rf"[*_<\[]{{0,3}}`?{word}`?[*_>\]]{{0,3}}"
    opens = rf"(?m)^[ \t]*{dressed}(?:[.!:,]+[*_]*| [-\u2013\u2014]|[ \t]*$)"
    closes = rf"(?:[.!?)`]|\b(?i:verdict|decision|status):)[*_]* +{dressed}[.!]?[ \t]*$"
    return f"{opens}|{closes}", rf"{opens}|(?<=\s){dressed}[.!]?\s*\Z"


def signals(message: Message, word: str) -> bool:
    """The word opens a line, or is a line's last sentence."""
    return re.search(patterns(word)[0], message.text) is not None


def without(message: Message, word: str) -> Message:
    """The message as the user gets it. The control word is no part of the answer."""
    return replace(message, text=re.sub(patterns(word)[1], "", message.text).strip())
