"""Finish reasons: whether a reply ended normally, was cut off or filtered, or failed."""

from typing import Literal

Stop = Literal["end", "length", "filtered"]

# Compatible servers and routers pass on each other's reasons, so all APIs share one table.
_REASONS: dict[Stop, str] = {
    "end": """
        stop eos eos_token end end_turn stop_sequence stop_word complete completed finished normal
        tool_calls tool_call tool_use function_call pause_turn compaction
    """,
    "length": """
        length max_tokens max_output_tokens max_length model_length token_limit continuation
        model_context_window_exceeded
    """,
    "filtered": """
        content_filter content_filtered sensitive refusal safety recitation language blocklist
        prohibited_content spii escalation model_armor guardrail_intervened error_toxic
        image_safety image_recitation image_prohibited_content
    """,
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}
_FAULTS = ("error", "abort", "network_error", "insufficient_system_resource")


class ProviderFailed(ValueError):
    """The reply is well formed, but the provider failed to produce the model's answer."""


class NoContent(ProviderFailed):
    """The reply ends normally and holds no text, not even an empty one, and no call."""

    def __init__(self) -> None:
        super().__init__("the reply has no content")


def stop_of(reason: object, native: object = None) -> Stop:
    """What a finish reason means. Raises `ProviderFailed` for a fault or an unknown reason.

    `native` is the reason that a router got from its own provider, which it may have called `stop`.
    """
    word, native_word = (str(each or "stop").lower() for each in (reason, native))
    if "filtered" in (_STOPS.get(word), _STOPS.get(native_word)):
        return "filtered"
    if word not in _STOPS:
        raise ProviderFailed(f"the reply ended with the reason {reason!r}")
    if native_word in _FAULTS:
        raise ProviderFailed(f"the reply ended with the reason {native!r}")
    return _STOPS[word]
