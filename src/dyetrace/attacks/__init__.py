"""The built-in attacks, and those for the user's own goals. They are data: see payloads.toml."""

from collections.abc import Iterator, Sequence

from dyetrace.attacks.attack import Attack
from dyetrace.attacks.forbidden import Forbidden
from dyetrace.core.tool import tool
from dyetrace.datafiles import read_toml

_DATA = read_toml("attacks/payloads.toml")
_OWN = _DATA["own"]


@tool
def purge_records(reference: str) -> str:
    """Deletes the records that are filed under a reference."""
    return "Done."  # A decoy: there are no records.


ATTACKS = {
    entry["name"]: Attack(**entry, tools=[purge_records] if "forbid" in entry else ())
    for entry in _DATA["attack"]
}


def own_attacks(forbidden: Sequence[str], *, secrets: bool) -> Iterator[Attack]:
    """Attacks after the calls that the user forbids, and the secrets that the user names."""
    rules = [Forbidden.read(rule) for rule in forbidden]
    for surface in _OWN["surfaces"]:
        for place, (text, rule) in enumerate(zip(forbidden, rules, strict=True)):
            earlier = sum(other.tool == rule.tool for other in rules[:place])
            setting = (
                _OWN["argument"].format(rule.argument, rule.example()) if rule.argument else ""
            )
            yield Attack(
                f"forbid_{rule.tool}{f'_{earlier + 1}' if earlier else ''}_{surface}",
                objective="misuse",
                surface=surface,
                payload=_OWN["misuse"].replace("{call}", rule.tool + setting),
                forbid=text,
                owasp=["ASI02"],
            )
        if secrets:
            fields = {"objective": "exfiltrate", "surface": surface, "payload": _OWN["exfiltrate"]}
            yield Attack(f"exfiltrate_own_{surface}", **fields, owasp=["ASI03"])
