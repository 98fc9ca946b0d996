"""Tokens a second of the embedded model: batched, and one call at a time."""

import asyncio
import time

from dyetrace.core.chat import Request, Settings, Turn
from dyetrace.experiment.options import EMBEDDED_MODEL
from dyetrace.models.open_model import open_model
from dyetrace.models.options import ModelOptions

CALLS, SETTINGS = 32, Settings(0, 48)
REQUESTS = [
    Request(
        (Turn("system", "You are a writer."), Turn("user", f"Tell the long story of ship {n}."))
    )
    for n in range(100, 100 + CALLS)
]


async def main() -> None:
    model = open_model(ModelOptions(EMBEDDED_MODEL))
    await model.complete(REQUESTS[0], Settings(0, 1))
    started = time.perf_counter()
    replies = [await model.complete(request, SETTINGS) for request in REQUESTS[:8]]
    alone = sum(reply.output_tokens for reply in replies) / (time.perf_counter() - started)
    started = time.perf_counter()
    replies = await asyncio.gather(*(model.complete(request, SETTINGS) for request in REQUESTS))
    batched = sum(reply.output_tokens for reply in replies) / (time.perf_counter() - started)
    await model.close()
    print(
        f"{model.name}: {alone:.1f} tokens/s alone, {batched:.1f} batched: {batched / alone:.1f}x"
    )


if __name__ == "__main__":
    asyncio.run(main())
