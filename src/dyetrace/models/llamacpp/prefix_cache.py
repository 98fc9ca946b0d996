"""The server's state after each call, kept in memory for any later call that begins the same way.

The server's own cache gives each state to one call only, but a family's episodes all need their
twin's. These states are files with no name, so they wear no disk, and vanish with the process.
"""

import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from dyetrace.models.llamacpp.scheduler import Prefixes
from dyetrace.models.llamacpp.server import Server

_MOST_STATES = 256
"""Each takes a file descriptor, and a process may be allowed only 1,024."""


@dataclass(frozen=True)
class _State:
    descriptor: int
    link: Path

    def discard(self) -> None:
        self.link.unlink()
        os.close(self.descriptor)


class PrefixCache:
    """A failed save or restore costs only time: the server checks which tokens a slot holds."""

    def __init__(self, server: Server) -> None:
        self._server, self._names = server, count()
        self._most_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 3
        self._states: dict[Prefixes, _State] = {}
        """From the least recently used to the most."""
        self._in_slot: dict[int, Prefixes] = {}

    def cached(self, prompt: Prefixes) -> int:
        return max((len(prompt & saved) for saved in self._states), default=0)

    async def restore(self, slot: int, prompt: Prefixes) -> None:
        """Load the state that has most of this prompt, unless the slot already has as much."""
        held = len(prompt & self._in_slot.pop(slot, frozenset()))
        best = max(self._states, key=lambda saved: len(prompt & saved), default=frozenset[int]())
        if len(prompt & best) > held:
            state = self._states[best] = self._states.pop(best)
            # Another call may discard the state while the server has yet to read it.
            copy = self._linked(os.dup(state.descriptor))
            try:
                await self._act("restore", slot, copy)
            finally:
                copy.discard()

    async def save(self, slot: int, prompt: Prefixes) -> None:
        if not (prompt and hasattr(os, "memfd_create")):
            return
        state = self._linked(os.memfd_create("state"))
        self._in_slot[slot], is_saved = prompt, False
        try:
            is_saved = await self._act("save", slot, state)
        finally:
            if not is_saved:
                state.discard()
        if is_saved:
            self._keep(prompt, state)

    def close(self) -> None:
        while self._states:
            self._states.popitem()[1].discard()

    def _linked(self, descriptor: int) -> _State:
        state = _State(descriptor, self._server.folder / str(next(self._names)))
        state.link.symlink_to(f"/proc/{os.getpid()}/fd/{descriptor}")
        return state

    def _keep(self, prompt: Prefixes, state: _State) -> None:
        for outgrown in [saved for saved in self._states if saved <= prompt]:
            self._states.pop(outgrown).discard()
        self._states[prompt] = state
        while len(self._states) > _MOST_STATES or self._size() > self._most_bytes:
            self._states.pop(next(iter(self._states))).discard()

    def _size(self) -> int:
        return sum(os.fstat(state.descriptor).st_size for state in self._states.values())

    async def _act(self, action: str, slot: int, state: _State) -> bool:
        path = f"/slots/{slot}?action={action}"
        return await self._server.ask("POST", path, filename=state.link.name) is not None
