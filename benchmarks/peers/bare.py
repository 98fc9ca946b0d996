"""Five solvers and an aggregator in a bare aiohttp loop: URL, task file, calls in flight."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp

URL, TASKS, IN_FLIGHT = sys.argv[1], Path(sys.argv[2]).read_text(), int(sys.argv[3])


async def main() -> None:
    slots = asyncio.Semaphore(IN_FLIGHT)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def ask(profile: str, text: str) -> str:
            messages = [{"role": "system", "content": profile}, {"role": "user", "content": text}]
            body = {"model": "bench", "messages": messages, "temperature": 0}
            async with slots, session.post(f"{URL}/chat/completions", json=body) as response:
                return (await response.json())["choices"][0]["message"]["content"]

        async def solve(question: str) -> str:
            drafts = await asyncio.gather(*(ask("Solve it.", question) for _ in range(5)))
            return await ask("Weigh the answers.", "\n\n".join([question, *drafts]))

        await asyncio.gather(*(solve(json.loads(row)["question"]) for row in TASKS.splitlines()))


asyncio.run(main())
