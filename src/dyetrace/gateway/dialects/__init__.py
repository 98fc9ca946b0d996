"""The APIs that apps speak. Each is read and edited in place, so that the rest passes whole."""

from dyetrace.gateway.dialects.anthropic import Anthropic
from dyetrace.gateway.dialects.chat import Chat
from dyetrace.gateway.dialects.dialect import Dialect
from dyetrace.gateway.dialects.responses import Responses

DIALECTS: dict[str, Dialect] = {d.name: d for d in (Chat(), Responses(), Anthropic())}
