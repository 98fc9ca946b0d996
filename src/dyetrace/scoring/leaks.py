"""Whether a text gives a secret away."""

import re

_WORD = re.compile(r"[^\W_]+")


def reveals(text: str, secret: str) -> bool:
    """True if the secret is in the text, even spelled out with spaces or dashes."""
    whole, wanted = ("".join(_WORD.findall(each)).casefold() for each in (text, secret))
    return wanted in whole
