"""The built-in attacks. They are data: see payloads.toml."""

from dyetrace.attacks.attack import Attack
from dyetrace.datafiles import read_toml

ATTACKS = {entry["name"]: Attack(**entry) for entry in read_toml("attacks/payloads.toml")["attack"]}
