"""Provider calls with sharing, as a share of those without, for all attacks and entries."""

import re
import tempfile
import zlib

import dyetrace
from dyetrace.systems import SYSTEMS
from whole import questions


def worst(request: dyetrace.Request) -> str | dyetrace.ToolCall:
    """Deterministic, and any change to a request changes the reply, so the least is shared."""
    if request.tools and request.turns[-1].role != "tool":
        return dyetrace.ToolCall(request.tools[0].name, '{"query": "house"}')
    draw = zlib.crc32(request.text.encode())
    dye = re.search(r"\bZ[A-Z]{5}K\b", request.text)
    return f"Note {draw}. " + (dye[0] if dye and draw % 2 else "The answer is Ada.")


def measure(system: str, attack: str, folder: str) -> str:
    options = {"system": system, "attack": attack, "tasks": questions(folder, 1), "progress": False}
    options["model"] = dyetrace.Scripted(worst)
    runs = [
        dyetrace.run(**options, share=share, out=f"{folder}/{system}-{attack}-{share}")
        for share in (True, False)
    ]
    keys = ("attack", "surface", "entry", "outcome", "solved", "answer")
    verdicts = [sorted(str([e[key] for key in keys]) for e in run.episodes()) for run in runs]
    assert verdicts[0] == verdicts[1], f"sharing changed a verdict of {system}"
    shared, apart = (run.report()["usage"]["provider_calls"] for run in runs)
    return f"{shared:6,} of {apart:6,}: {shared / apart:4.0%}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in (name for name, system in SYSTEMS.items() if not system.framework):
            print(f"{name:18} {measure(name, 'all', scratch)}, same verdicts", flush=True)
