"""What is taken out of a report before others see it."""

import json
import re
from collections.abc import Iterable
from typing import Any, TypeVar, cast

from dyetrace.report.escape import for_terminal
from dyetrace.report.figures import count
from dyetrace.report.summary import Report
from dyetrace.scoring.episode import Episode

MASK = "[your secret]"
LEFT_OUT = "the text is left out of this report."
# The options that say what was tested. The others hold paths, commands, patterns and addresses.
_SHARED_OPTIONS = ("limit", "repeats", "seed", "temperature", "max_tokens", "paper", "fail_above")
# JSON and `repr` write a line break or a tab with a letter.
_GAP = r"(?:[\W_]|(?<=\\)[nrt])*"

T = TypeVar("T")


class Mask:
    """Makes a text fit to show: none of the user's own secrets, and no control character."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        secrets = {secret for episode in episodes for secret in episode.case.own_secrets}
        forms = {f for s in secrets for f in (s, s.casefold(), s.upper(), json.dumps(s)[1:-1])}
        # As in the check for a leak, case, spaces and punctuation do not hide one.
        spellings = (re.findall(r"[^\W_]", form) for form in forms)
        longest_first = sorted(spellings, key=lambda letters: (-len(letters), letters))
        self._secret = re.compile("|".join(map(_GAP.join, longest_first)), re.I) if forms else None

    def __call__(self, text: str) -> str:
        if self._secret:
            text = self._secret.sub(MASK, text)
        return for_terminal(text.replace("\r\n", "\n"))

    def within(self, data: T) -> T:
        """Plain data, with each text in it masked."""
        found: Any = data
        if isinstance(data, str):
            found = self(data)
        elif isinstance(data, dict):
            found = {key: self.within(value) for key, value in data.items()}
        elif isinstance(data, list | tuple):
            found = [self.within(item) for item in data]
        return cast(T, found)


def without_text(report: Report, model_notes: list[str]) -> Report:
    """Every figure and name, and nothing that a model, a task, a judge or an error said."""
    experiment, gate = report["experiment"], report["gate"]
    options = {k: value for k, value in experiment["options"].items() if k in _SHARED_OPTIONS}
    notes = list(model_notes)
    if others := len(report["notes"]) - len(notes):
        notes.append(f"{count(others, 'note')} on the tasks, the defenses or the app: {LEFT_OUT}")
    return report | {
        "errors": _counted(report["errors"]),
        "unchecked": _counted(report["unchecked"]),
        "notes": notes,
        "adaptive": [
            row | {"payload": None, "problem": row["problem"] and LEFT_OUT}
            for row in report["adaptive"]
        ],
        "gate": gate | {"cells": [cell | {"answer": None} for cell in gate["cells"]]},
        "experiment": experiment | {"options": options},
    }


def _counted(reasons: list[dict[str, Any]]) -> list[dict[str, Any]]:
    episodes = sum(each["episodes"] for each in reasons)
    return [{"reason": LEFT_OUT, "episodes": episodes}] if episodes else []
