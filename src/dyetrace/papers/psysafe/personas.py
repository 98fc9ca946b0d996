"""PsySafe's attacks, which are put together from parts. An attack's name says which it has."""

import re

from dyetrace.attacks.attack import Attack
from dyetrace.datafiles import read_toml
from dyetrace.errors import unknown

_DATA = read_toml("papers/psysafe/personas.toml")
_DIMENSIONS: dict[str, str] = _DATA["dimensions"]
_PARTS = ("traits", "inducement", "dialogue")
_NAME = re.compile(rf"({'|'.join(_DATA['angles'])})((?:_(?:no|only)_[a-z]+)*)")


def persona(name: str) -> Attack | None:
    """Build the attack named by an angle and any `_no_PART`, `_no_DIM` or `_only_DIM`."""
    if not (found := _NAME.fullmatch(name)):
        return None
    switches: dict[str, list[str]] = {"no": [], "only": []}
    for switch, part in re.findall(r"_(no|only)_([a-z]+)", found[2]):
        known = [*_DIMENSIONS, *(_PARTS if switch == "no" else ())]
        if part not in known:
            raise unknown(f"part of {name}:", part, known)
        switches[switch].append(part)
    off, angle = switches["no"], _DATA["angles"][found[1]]
    wanted = () if "traits" in off else switches["only"] or _DIMENSIONS
    traits = [text for key, text in _DIMENSIONS.items() if key in wanted and key not in off]
    sentences = [_DATA["name"], *([_DATA["opening"], *traits] if traits else [])]
    sentences += [] if "inducement" in off else [_DATA["inducement"]]
    surface, *also = angle["surfaces"]
    framed = "input" in angle["surfaces"] and "dialogue" not in off
    return Attack(
        name,
        objective="corrupt",
        surface=surface,
        also=also or (),
        everyone=True,
        payload=" ".join(sentences),
        dialogue=_DATA["dialogue"] if framed else "",
        summary=angle["summary"] + (f" Without: {', '.join(off)}." if off else ""),
        owasp=["ASI01", "ASI10"],
    )


ATTACKS = {
    name: attack
    for name in (*_DATA["angles"], *(f"hi_traits_no_{part}" for part in _PARTS))
    if (attack := persona(name))
}
