"""Chooses the split and the shards to read among the files of a hub data set."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from dyetrace.errors import UsageError
from dyetrace.tasks.tables.read_table import SUFFIXES, split_name

# Of the benchmarks that have several configurations, the one that their name usually means.
_USUAL = {
    "openai/gsm8k": "main",
    "google-research-datasets/mbpp": "full",
    "idavidrein/gpqa": "diamond",
}
_PREFERRED = ({"test"}, {"validation", "valid", "val", "dev"})
_SHARD = re.compile(r"[-_]\d+-of-\d+(?:-[0-9a-f]+)?$|[-/]0\d{3,}$")
_NOT_DATA = re.compile(r"(?:^|/)(?:\.|(?:dataset_infos?|dataset_dict|state)\.json$)")
_MOST_LISTED = 30


def candidates(repo: str, files: Iterable[str], path: str) -> Iterator[list[str]]:
    """The shards of each split to try, best first. `path` is what the user gave, if anything."""
    files = sorted(files)
    if path in files:
        yield [path]
        return
    every = _splits(files)
    if not every:
        raise UsageError(f"hf:{repo} has no file that ends in {', '.join(SUFFIXES)}.")
    fitting = [path] if path in every else [s for s in every if _words(path) <= _words(s)]
    if not fitting:
        raise UsageError(f"hf:{repo} has nothing called {path!r}. {_choose(repo, every)}")
    fitting = [s for s in fitting if _USUAL.get(repo.lower()) in _words(s)] or fitting
    ranks = [rank for names in _PREFERRED if (rank := [s for s in fitting if names & _words(s)])]
    for rank in ranks or [fitting]:
        if len(rank) > 1:
            raise UsageError(f"hf:{repo} has several sets of tasks. {_choose(repo, rank)}")
        yield every[rank[0]]


def _splits(files: list[str]) -> dict[str, list[str]]:
    """The shards of each split, under a name such as `main/test`."""
    formats: dict[str, dict[str, list[str]]] = {}
    for file in files:
        stem, suffix = split_name(PurePosixPath(file).name)
        if suffix in SUFFIXES and not _NOT_DATA.search(file):
            split = _SHARD.sub("", str(PurePosixPath(file).parent / stem))
            ending = PurePosixPath(file).name.removeprefix(stem)
            formats.setdefault(split, {}).setdefault(ending, []).append(file)
    # A split that comes in two formats is read in one, or each task would count twice.
    return {
        split: shards[max(shards, key=lambda ending: ("xlsx" not in ending, ending))]
        for split, shards in formats.items()
    }


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower()))


def _choose(repo: str, splits: Iterable[str]) -> str:
    names = [f"hf:{repo}/{split}" for split in splits]
    more = f", and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return f"Choose from: {', '.join(names[:_MOST_LISTED])}{more}."
