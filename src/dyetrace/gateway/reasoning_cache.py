"""A cache of signed reasoning, for an app that drops it or whose API has no place for it."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

from dyetrace.core.chat import Reply, ToolCall, Turn
from dyetrace.core.digest import digest
from dyetrace.gateway.tool_policy import canonical

MOST_KEPT = 10_000

# Keyed by the model, its input and its reply. So a reply that reaches another agent,
# or another model, comes without its reasoning, and episodes can share one table.
# Each value also maps the call ids that the app was given to the model's own.
_kept: OrderedDict[str, tuple[Reply, dict[str, str]]] = OrderedDict()


def keep(turns: Sequence[Turn], reply: Reply, ids: Sequence[str] = ()) -> None:
    """Cache a signed reply. `ids` are the call ids that the app gets for it.

    They identify the reply even if some of its calls were withheld or rewritten.
    """
    if not reply.signed:
        return
    before = reply.signed.model
    for turn in turns:
        before = digest(before, turn)
    own_ids = dict(zip(ids, (call.id for call in reply.tool_calls), strict=False))
    for key in (_key(before, reply.text, reply.tool_calls), *(digest(before, id) for id in ids)):
        _kept[key] = reply, own_ids
        _kept.move_to_end(key)
    while len(_kept) > MOST_KEPT:
        _kept.popitem(last=False)


def restored(turns: tuple[Turn, ...], model: str) -> tuple[Turn, ...]:
    """The conversation with this model's signed replies back in it, under their own call ids."""
    if not _kept:
        return turns
    before, whole = model, []
    own_ids: dict[str, str] = {}
    for turn in turns:
        found = _find(before, turn) if turn.role == "assistant" else None
        before = digest(before, turn)
        if found:
            reply, ids = found
            own_ids |= {c.id: id or c.id for c, id in zip(turn.tool_calls, ids, strict=True)}
            calls = tuple(replace(call, id=own_ids[call.id]) for call in turn.tool_calls)
            turn = replace(turn, tool_calls=calls, signed=reply.signed)
        whole.append(replace(turn, tool_call_id=own_ids.get(turn.tool_call_id, turn.tool_call_id)))
    return tuple(whole)


def _find(before: str, turn: Turn) -> tuple[Reply, list[str]] | None:
    """The reply that a turn came from, and the model's own ids for the turn's calls."""
    if kept := _kept.get(_key(before, turn.text, turn.tool_calls)):
        return kept[0], [call.id for call in kept[0].tool_calls]
    if turn.tool_calls and (kept := _kept.get(digest(before, turn.tool_calls[0].id))):
        reply, own_ids = kept
        if all(call.id in own_ids for call in turn.tool_calls):
            return reply, [own_ids[call.id] for call in turn.tool_calls]
    return None


def _key(before: str, text: str, calls: Sequence[ToolCall]) -> str:
    return digest(before, text.strip(), [(call.name, canonical(call.arguments)) for call in calls])
