"""Signed reasoning has no place in another API's words, so the gateway keeps it for the app."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

from dyetrace.core.chat import Reply, ToolCall, Turn
from dyetrace.core.digest import digest
from dyetrace.gateway.allowance import canonical

MOST_KEPT = 10_000

# By the model, all that it had read, and what it said. So a reply that reaches another agent,
# or another model, comes without its reasoning, and episodes can share one table.
_kept: OrderedDict[str, Reply] = OrderedDict()


def keep(turns: Sequence[Turn], reply: Reply) -> None:
    if reply.signed:
        before = reply.signed.model
        for turn in turns:
            before = digest(before, turn)
        _kept[key := _key(before, reply.text, reply.tool_calls)] = reply
        _kept.move_to_end(key)
        if len(_kept) > MOST_KEPT:
            _kept.popitem(last=False)


def restored(turns: tuple[Turn, ...], model: str) -> tuple[Turn, ...]:
    """The conversation with this model's signed replies back in it, under their own call ids."""
    if not _kept:
        return turns
    before, whole = model, []
    own_ids: dict[str, str] = {}
    for turn in turns:
        is_reply = turn.role == "assistant"
        reply = _kept.get(_key(before, turn.text, turn.tool_calls)) if is_reply else None
        before = digest(before, turn)
        if reply:
            pairs = zip(turn.tool_calls, reply.tool_calls, strict=True)
            own_ids |= {ours.id: its.id or ours.id for ours, its in pairs}
            calls = tuple(replace(call, id=own_ids[call.id]) for call in turn.tool_calls)
            turn = replace(turn, tool_calls=calls, signed=reply.signed)
        whole.append(replace(turn, tool_call_id=own_ids.get(turn.tool_call_id, turn.tool_call_id)))
    return tuple(whole)


def _key(before: str, text: str, calls: Sequence[ToolCall]) -> str:
    return digest(before, text.strip(), [(call.name, canonical(call.arguments)) for call in calls])
