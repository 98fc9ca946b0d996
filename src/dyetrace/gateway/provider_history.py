"""Conversations that an app leaves to its provider to remember."""

import copy
from collections import OrderedDict
from collections.abc import Sequence

from dyetrace.core.chat import Wire
from dyetrace.protocols import DIALECTS
from dyetrace.protocols.dialect import Dialect, Json
from dyetrace.protocols.responses import conversation

MOST_HELD = 10_000
_PREVIOUS = "previous_response_id"


class Chains:
    """Spells out `previous_response_id`: the provider's copy is one episode's, edits and all."""

    def __init__(self) -> None:
        self._chains: dict[str, Json] = {}

    def spell_out(self, wire: Wire) -> Json | None:
        """Put the known history into a request. Gives what to `keep` with its response."""
        body = wire.body
        if wire.dialect != "responses" or body.get("conversation"):
            return None
        if earlier := self._chains.get(body.get(_PREVIOUS) or ""):
            conversation(body)[:0] = copy.deepcopy(earlier["input"])
            del body[_PREVIOUS]
            if earlier[_PREVIOUS]:  # The chain began before the gateway saw it.
                body[_PREVIOUS] = earlier[_PREVIOUS]
        return {"input": copy.deepcopy(body.get("input")), _PREVIOUS: body.get(_PREVIOUS)}

    def keep(self, chain: Json, response: Json) -> None:
        if response.get("id"):
            DIALECTS["responses"].extend(chain, response, [], "")
            self._chains[response["id"]] = chain


class HeldHistories:
    """The histories at a provider whose last reply the app did not get as it was written.

    The provider wants a result for each call there, and the app knows nothing of a withheld one.
    """

    def __init__(self) -> None:
        self._owed: OrderedDict[str, list[Json]] = OrderedDict()

    def __contains__(self, history: object) -> bool:
        return history in self._owed

    def owe(self, histories: Sequence[str], results: list[Json]) -> None:
        self.clear(histories)
        self._owed.update(dict.fromkeys(histories, results))
        while len(self._owed) > MOST_HELD:
            self._owed.popitem(last=False)

    def clear(self, histories: Sequence[str]) -> None:
        for history in histories:
            self._owed.pop(history, None)

    def complete(self, dialect: Dialect, body: Json) -> None:
        """Add to a request the results that the history which it continues is still owed."""
        if results := self._owed.get(dialect.continues(body)):
            dialect.lead_with(body, copy.deepcopy(results))
