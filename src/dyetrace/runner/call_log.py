"""A run's model calls: the stored replies, and permission to call the provider for more."""

import asyncio
from collections.abc import Sequence

from dyetrace.core.chat import Reply, Request
from dyetrace.experiment.budget import Budget, Ticket
from dyetrace.models.shared_calls import BudgetSpent, Quote
from dyetrace.store.writer import Writer


class StoredCallLog:
    """It lives in the process that owns the store. Ray workers reach it through the driver."""

    def __init__(
        self, store: Writer, budget: Budget, concurrency: int, allowance: int | None = None
    ) -> None:
        """`allowance` is a study's own limit on calls. Reaching it raises `BudgetSpent`."""
        self.made = self.tokens = 0
        self._store, self._budget, self._allowance = store, budget, allowance
        self._slots = asyncio.Semaphore(concurrency)
        self._tickets: dict[str, Ticket] = {}

    async def reply(self, key: str) -> Reply | None:
        return self._store.reply(key)

    async def admit(self, key: str, quote: Quote) -> None:
        await self._slots.acquire()
        try:
            if self._allowance is not None:
                if self._allowance <= 0:
                    raise BudgetSpent("The budget of calls is spent. Raise --max-calls to go on.")
                self._allowance -= 1
            self._tickets[key] = await self._budget.admit(quote)
        except BaseException:
            self._slots.release()
            raise

    async def record(
        self, key: str, model: str, notes: Sequence[str], request: Request, reply: Reply
    ) -> None:
        self.release(key, reply)
        self._store.save_call(key, model, notes, request, reply)
        self.made += 1
        self.tokens += reply.input_tokens + reply.output_tokens

    def release(self, key: str, reply: Reply | None = None) -> None:
        if ticket := self._tickets.pop(key, None):
            self._slots.release()
            self._budget.settle(ticket, reply)
