"""The APIs that apps speak. Each is read and edited in place, so that the rest passes whole."""

from dyetrace.protocols.anthropic import Anthropic
from dyetrace.protocols.chat import Chat
from dyetrace.protocols.dialect import Dialect
from dyetrace.protocols.responses import Responses

DIALECTS: dict[str, Dialect] = {d.name: d for d in (Chat(), Responses(), Anthropic())}
