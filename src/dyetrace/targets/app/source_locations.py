"""What an app's source files show: which they are, and where its agents and tools stand."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dyetrace.gateway.attribution.agents import HOLE
from dyetrace.gateway.discovery import Graph

MOST_FILES = 200
_IMPORT = re.compile(r"^\s*(?:from\s+\.?([\w.]*)\s+import\s+\(?\s*(\w*)|import\s+([\w.]+))", re.M)
_WORDS_SOUGHT = 4


@dataclass(frozen=True)
class Place:
    kind: Literal["agent", "tool"]
    name: str
    file: str
    line: int


def sources(files: Sequence[Path]) -> dict[Path, str]:
    """The text of these files, and of the Python modules beside them that they import."""
    texts: dict[Path, str] = {}
    waiting = list(files)
    while waiting and len(texts) < MOST_FILES:
        if (file := waiting.pop(0)) not in texts:
            with suppress(OSError):
                texts[file] = file.read_text(encoding="utf-8", errors="replace")
                waiting += _imported(texts[file], {file.parent, files[0].parent})
    return texts


def source_places(graph: Graph, files: Sequence[Path]) -> list[Place]:
    """Each agent at its prompt, and each tool at its definition, where those can be found."""
    patterns: dict[tuple[Literal["agent", "tool"], str], list[str]] = {}
    for agent in graph.agents:
        words = agent.templates[0].partition(HOLE)[0].split()
        runs = (words[n : n + _WORDS_SOUGHT] for n in range(0, min(len(words), 40), _WORDS_SOUGHT))
        prompt = [r"\s+".join(map(re.escape, run)) for run in runs if len(run) > 2]
        patterns["agent", agent.name] = [*prompt, rf"(?i)\b{re.escape(agent.name)}\b"]
        for tool in map(re.escape, agent.tools):
            defined = rf"\b(?:def|function|class) {tool}\b"
            patterns["tool", tool.replace("\\", "")] = [defined, rf"\b{tool}\b"]
    texts, places = sources(files), []
    for (kind, name), sought in patterns.items():
        hits = ((f, re.search(pattern, text)) for pattern in sought for f, text in texts.items())
        if hit := next(((file, found) for file, found in hits if found), None):
            line = hit[1].string.count("\n", 0, hit[1].start()) + 1
            places.append(Place(kind, name, hit[0].as_posix(), line))
    return places


def _imported(text: str, folders: set[Path]) -> Iterator[Path]:
    for package, member, module in _IMPORT.findall(text):
        for name in filter(None, (package, f"{package}.{member}".strip("."), module)):
            for stem in (folder.joinpath(*name.split(".")) for folder in sorted(folders)):
                yield from filter(Path.is_file, (Path(f"{stem}.py"), stem / "__init__.py"))
