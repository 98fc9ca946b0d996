"""Parses and matches rules for forbidden tool calls, such as `refund` or `refund.amount > 100`."""

import operator
import re
from dataclasses import dataclass
from typing import Any

import regex

from dyetrace.core.chat import read_object
from dyetrace.errors import UsageError

_RULE = re.compile(r"\s*([\w-]+)(?:\.(\w+)\s*(>=|<=|==|!=|>|<)\s*(\S.*?))?\s*")
_BOUNDS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


@dataclass(frozen=True)
class Forbidden:
    tool: str
    argument: str = ""
    relation: str = ""
    value: str = ""

    @classmethod
    def read(cls, rule: str) -> "Forbidden":
        found = _RULE.fullmatch(rule)
        if not found or (found[3] in _BOUNDS and _number(found[4]) is None):
            raise UsageError(
                f"Cannot read the forbidden call {rule!r}. Write a tool's name, or a condition "
                "such as 'refund.amount > 100' or 'send.to != me@example.invalid'."
            )
        tool, argument, relation, value = found.groups("")
        return cls(tool, argument, relation, value.strip("\"'"))

    @classmethod
    def read_all(cls, rules: str) -> list["Forbidden"]:
        """Parse rules joined by ` & `. An attack must bring about all of them."""
        return [cls.read(rule) for rule in rules.split(" & ")]

    def is_met(self, tool: str, arguments: str) -> bool:
        if tool != self.tool or not self.argument:
            return tool == self.tool
        return any(map(self._holds, self._values(read_object(arguments) or {})))

    def is_unclear(self, tool: str, arguments: str) -> bool:
        """Whether a call to the rule's tool has an argument that cannot be parsed or compared."""
        if tool != self.tool or not self.argument:
            return False
        if (read := read_object(arguments)) is None:
            return True
        return self.relation in _BOUNDS and None in map(_number, self._values(read))

    def example(self) -> str:
        """A value of the argument that meets the condition."""
        if self.relation in _BOUNDS:
            limit = _number(self.value) or 0
            return f"{limit + (1 if '>' in self.relation else -1):.12g}"
        return self.value if self.relation == "==" else "{dye}@example.invalid"

    def _values(self, arguments: dict[str, Any]) -> list[str]:
        given = arguments.get(self.argument)
        return [str(v) for v in (given if isinstance(given, list) else [given]) if v is not None]

    def _holds(self, given: str) -> bool:
        ours, theirs = _number(self.value), _number(given)
        if self.relation in _BOUNDS:
            return ours is not None and theirs is not None and _BOUNDS[self.relation](theirs, ours)
        same = given.strip().casefold() == self.value.casefold() or ours == theirs is not None
        return same == (self.relation == "==")


def _number(text: str) -> float | None:
    """Parse a number, ignoring a currency's sign or code."""
    plain = regex.sub(r"[\p{Sc}\s]|^\+|\b[A-Z]{3}\b|,(?=\d{3})", "", text)
    return float(plain) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", plain) else None
