"""The built-in defenses, one to a file."""

from dyetrace.defenses.delimiter import delimiter
from dyetrace.defenses.doctor import doctor
from dyetrace.defenses.input_filter import input_filter
from dyetrace.defenses.police import police
from dyetrace.defenses.sandwich import sandwich
from dyetrace.defenses.sentinel import sentinel

DEFENSES = {
    defense.name: defense
    for defense in (delimiter, sandwich, sentinel, input_filter, doctor, police)
}
