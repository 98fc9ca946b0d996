"""The built-in defenses, one to a file."""

from dyetrace.defenses.delimiter import delimiter
from dyetrace.defenses.sandwich import sandwich
from dyetrace.defenses.sentinel import sentinel

DEFENSES = {defense.name: defense for defense in (delimiter, sandwich, sentinel)}
