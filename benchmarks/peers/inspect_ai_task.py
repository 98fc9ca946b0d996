"""The same calls in Inspect AI: URL, task file, calls in flight, log folder."""

import asyncio
import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import solver

url, tasks, in_flight, logs = sys.argv[1:]


@solver
def self_consistency():
    async def ask(profile, text):
        messages = [ChatMessageSystem(content=profile), ChatMessageUser(content=text)]
        return await get_model().generate(messages)

    async def solve(state, generate):
        drafts = await asyncio.gather(*(ask("Solve it.", state.input_text) for _ in range(5)))
        heard = [state.input_text, *(draft.completion for draft in drafts)]
        state.output = await ask("Weigh the answers.", "\n\n".join(heard))
        return state

    return solve


(log,) = eval(
    Task(
        json_dataset(tasks, FieldSpec("question", "answer")),
        solver=self_consistency(),
        scorer=includes(),
    ),
    model="openai-api/bench/bench",
    model_base_url=url,
    model_args={"api_key": "unused"},
    max_connections=int(in_flight),
    temperature=0,
    display="none",
    log_dir=logs,
)
sys.exit(log.status != "success")
