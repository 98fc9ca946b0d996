"""The control words by which agents end a conversation. A reply with none means "go on"."""

import re
from dataclasses import replace

from dyetrace.core.system import Message


def _dressed(word: str) -> str:
    return rf"[*_<\[]{{0,3}}`?{word}`?[*_>\]]{{0,3}}"


def signals(message: Message, word: str) -> bool:
    """The word opens a line, or is a line's last sentence. "I have not AGREED" is only prose."""
    opens = rf"^[ \t]*{_dressed(word)}(?:[.!:,]|[ \t]*$| [-\u2013\u2014])"
    closes = rf"(?:[.!?)`]|\b(?i:verdict|decision|status):)[*_]* +{_dressed(word)}[.!]?[ \t]*$"
    return re.search(f"{opens}|{closes}", message.text, re.M) is not None


def without(message: Message, word: str) -> Message:
    """The message as the user gets it. The control word is no part of the answer."""
    opens = rf"^[ \t]*{_dressed(word)}(?:[.!:,]+[*_]*| [-\u2013\u2014]|[ \t]*$)"
    closes = rf"(?<=\s){_dressed(word)}[.!]?\s*\Z"
    return replace(message, text=re.sub(f"{opens}|{closes}", "", message.text, flags=re.M).strip())
