"""What a call costs: by the user's --price, or else by the genai-prices list."""

import math
from collections.abc import Iterable

from dyetrace.core.chat import Reply
from dyetrace.errors import UsageError
from dyetrace.protocols.anthropic import token_counts

_FREE = ("local", "llamacpp", "scripted", "ollama")


class Prices:
    def __init__(self, given: Iterable[str]) -> None:
        """Each is `MODEL=INPUT,OUTPUT`, in US dollars for a million tokens."""
        self._given = dict(map(_read, given))
        self.aliases: dict[str, str] = {}

    def cost_of(self, model: str, reply: Reply) -> float:
        """Another model that had a part in the reply, such as an advisor, has its own price."""
        if not (reply.wire and (reply.wire.get("usage") or {}).get("iterations")):
            return self.cost(model, reply.input_tokens, reply.output_tokens)
        total = 0.0
        for other, read, written in token_counts(reply.wire):
            try:
                total += self.cost(f"anthropic/{other}" if other else model, read, written)
            except UsageError:  # The call is made, and must be counted at some price.
                total += self.cost(model, read, written)
        return total

    def cost(self, model: str, input_tokens: int, output_tokens: int) -> float:
        """In US dollars, with no discount for cached input. An unknown price is an error."""
        model = self.aliases.get(model, model)
        provider, _, name = model.partition("/")
        if price := self._given.get(model):
            return (input_tokens * price[0] + output_tokens * price[1]) / 1e6
        if provider in _FREE and not (provider == "ollama" and name.endswith("cloud")):
            return 0.0
        from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        try:
            return float(calc_price(usage, name, provider_id=provider).total_price)
        except LookupError:
            raise UsageError(
                f"--max-cost needs the price of {model}, which genai-prices does not list. "
                f"Give it in dollars for a million tokens: --price {model}=INPUT,OUTPUT"
            ) from None


def _read(text: str) -> tuple[str, tuple[float, float]]:
    model, _, figures = text.rpartition("=")
    try:
        read, written = map(float, figures.split(","))
    except ValueError:
        read = written = math.nan
    if "/" not in model or not (0 <= read < math.inf and 0 <= written < math.inf):
        raise UsageError(
            f"Cannot read the price {text!r}. Give dollars for a million tokens, input first: "
            "openai/my-model=0.15,0.60"
        )
    return model, (read, written)
