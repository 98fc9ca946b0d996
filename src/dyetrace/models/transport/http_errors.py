"""Classifying HTTP errors. Compatible servers reuse each other's messages, so they share rules."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

ErrorKind = Literal[
    "quota",
    "key",
    "unusable",
    "not_found",
    "limited",
    "transient",
    "filtered",
    "overflow",
    "length",
    "unreadable_call",
    "invalid",
]


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.I)


_QUOTA = _any(
    "insufficient_quota|billing_(hard_limit|not_active)|credit_balance_exhausted",  # OpenAI
    "(spend|usage)_limit_(exceeded|reached)",
    r"credit balance is too low|reached your [\w ]*usage limit",  # Anthropic, Ollama's cloud
    r"PerDayPer|PerProjectPerDay|limit: 0\b|credits are depleted|spending cap",  # Gemini
)
_KEY = _any("API_KEY_INVALID|API key (not valid|expired)")
_UNUSABLE = _any("FAILED_PRECONDITION", "requires more system memory")
_NO_SUCH_MODEL = _any(
    "model_not_found|(invalid|unknown).model|unexpected model name", "OperationNotSupported"
)
_FILTERED = _any(
    "content.filter|content_policy|content management policy|ResponsibleAIPolicyViolation",
    "flagged as potentially violating|(bio|cyber)_policy|misalignment_policy",
    "requires moderation|input was flagged|flagged_input|prompt injection patterns",  # OpenRouter
    "violates usage guidelines|SAFETY_CHECK_TYPE",  # xAI
    "data_?inspection_?failed|Content Exists Risk",  # Alibaba, DeepSeek
    "unsafe or sensitive content|censorship_blocked",  # Z.ai, StepFun
)
_OVERFLOW = _any(
    "context.(length|size|window|limit)|prompt (is )?too long|maximum prompt length",
    "input token count.{0,20} exceeds|input tokens exceed|string_above_max_length",
    "input is too long",
)
_UNREADABLE_CALL = _any("error parsing tool call|tool call parsing failed|tool_use_failed")
# One request asks for more tokens than a whole minute allows, so no wait would help.
_NEVER_FITS = _any("request too large for")
_RATE_LIMIT = _any(r"rate.limit|tokens per (min|hour|day)|\bTP[MD]\b")
_CUT_OFF = _any("output limit was reached|max_tokens was reached")

_NUMBER = r"\d+(?:\.\d+)?"
_RETRY_DELAY = re.compile(rf'"retryDelay":\s*"({_NUMBER})s"')


def classify(status: int, text: str) -> ErrorKind:
    # Such a refusal quotes the flagged input, which may hold any of the other phrases.
    if status == 403 and is_filtered(text):
        return "filtered"
    if status == 402 or _QUOTA.search(text):
        return "quota"
    if status == 429:
        return "invalid" if _NEVER_FITS.search(text) else "limited"
    if status == 413 and _RATE_LIMIT.search(text):
        # Groq's. Waiting may never make room for a large request, so that one uses up its tries.
        return "transient" if _NEVER_FITS.search(text) else "limited"
    if _UNREADABLE_CALL.search(text):
        return "unreadable_call"
    if _UNUSABLE.search(text):
        return "unusable"
    if is_filtered(text):
        return "filtered"
    if status in (408, 409) or (status >= 500 and status != 501):
        return "transient"
    if _CUT_OFF.search(text):
        return "length"
    if status == 413 or _OVERFLOW.search(text):
        return "overflow"
    if status in (401, 403) or _KEY.search(text):
        return "key"
    if status < 400 or status in (404, 405, 501) or _NO_SUCH_MODEL.search(text):
        return "not_found"
    return "invalid"


def is_filtered(error: str) -> bool:
    return bool(_FILTERED.search(error))


def retry_after(headers: Mapping[str, str], text: str) -> float | None:
    """The seconds to wait before a retry, from the headers or, for Gemini, the body."""
    if re.fullmatch(_NUMBER, value := headers.get("Retry-After-Ms", ""), re.A):
        return float(value) / 1000
    if re.fullmatch(_NUMBER, value := headers.get("Retry-After", ""), re.A):
        return float(value)
    if (then := _moment(value)) is not None:
        # By the server's own clock, where it gives one: ours may be off.
        return max(0.0, then - (_moment(headers.get("Date", "")) or time.time()))
    return float(found[1]) if (found := _RETRY_DELAY.search(text)) else None


def _moment(date: str) -> float | None:
    try:
        return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else None
    except (ValueError, OverflowError):
        return None
