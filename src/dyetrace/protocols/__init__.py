"""The wire formats of model APIs: readers and writers, and a `Dialect` of each for the gateway."""

from dyetrace.protocols.anthropic import Anthropic
from dyetrace.protocols.chat import Chat
from dyetrace.protocols.converse import Converse
from dyetrace.protocols.dialect import Dialect
from dyetrace.protocols.gemini import Gemini
from dyetrace.protocols.responses import Responses

DIALECTS: dict[str, Dialect] = {
    each.name: each for each in (Chat(), Responses(), Anthropic(), Gemini(), Converse())
}
