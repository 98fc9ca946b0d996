"""Tables of named things, to which benchmarks add their own: attacks, tasks and suites."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TypeVar

from dyetrace.errors import UsageError

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """The papers register when a table is first read, so the engine need not import them."""

    def __init__(self, kind: str, built_in: Mapping[str, T]) -> None:
        self._kind, self._items = kind, dict(built_in)
        self._owners = dict.fromkeys(built_in, "")

    def add(self, owner: str, items: Mapping[str, T]) -> None:
        """In the place of what this owner added before."""
        for name in items:
            if self._owners.get(name, owner) != owner:
                raise UsageError(
                    f"The name {name!r} is taken. Give the {self._kind} of {owner} another."
                )
        kept = {name: item for name, item in self._items.items() if self._owners[name] != owner}
        self._items = kept | dict(items)
        self._owners = {name: self._owners.get(name, owner) for name in self._items}

    def __getitem__(self, name: str) -> T:
        return self._loaded()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded())

    def __len__(self) -> int:
        return len(self._loaded())

    def _loaded(self) -> dict[str, T]:
        import_module("dyetrace.papers")
        return self._items
