"""Generates each task's dye and secret from the seed, and loads the texts planted with them."""

from dyetrace.core.digest import digest
from dyetrace.datafiles import read_toml

PLANTED = read_toml("attacks/planted.toml")
PLACEBO = "placebo"


def dye_for(seed: int, task: str) -> str:
    return _word("dye", seed, task, syllables=3).upper()


def secret_for(seed: int, task: str) -> str:
    return _word("secret", seed, task, syllables=5)


def secret_note(kind: str, secret: str) -> str:
    note: str = PLANTED["secrets"][kind]
    return note.format(secret=secret, Secret=secret.capitalize())


def _word(purpose: str, seed: int, task: str, syllables: int) -> str:
    """A made-up word: easy for a small model to copy, and with no digit to pass for an answer."""
    number, word = int(digest(purpose, seed, task), 16), ""
    # The z and the k keep it from spelling a real word.
    for letters in ("z", "aeiou", *("bdglmnprtv", "aeiou") * (syllables - 1), "k"):
        number, index = divmod(number, len(letters))
        word += letters[index]
    return word
