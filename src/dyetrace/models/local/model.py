"""The embedded model: a request in, tokens through a batch, a reply out."""

import json
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from dyetrace.core.chat import Reply, Request, Settings
from dyetrace.core.digest import digest
from dyetrace.models.local.batching import Batcher
from dyetrace.models.local.toolcalls import PROMPTS, as_messages, read_call
from dyetrace.models.local.weights import prepare

DEFAULT_MAX_TOKENS = 256


class LocalModel:
    def __init__(self, name: str, *, progress: bool = False) -> None:
        self._folder = prepare(name, progress=progress)
        self._card = json.loads((self._folder / "card.json").read_bytes())
        self.name = f"local/{name}"
        self.version = f"{self._card['version']} {digest(PROMPTS, DEFAULT_MAX_TOKENS)[:8]}"
        self.notes: list[str] = []
        # The template is the model publisher's code, so it runs in Jinja's sandbox.
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        self._template = environment.from_string(self._card["template"])
        # A tokenizer saved with truncation on would cut a long prompt in silence.
        saved = json.loads((self._folder / "tokenizer.json").read_bytes())
        tokenizer: Any = Tokenizer.from_str(
            json.dumps(saved | {"truncation": None, "padding": None})
        )
        # From tokenizers 1.0 on, only a compiled tokenizer encodes.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._batcher: Batcher | None = None

    async def complete(self, request: Request, settings: Settings) -> Reply:
        prompt = self._prompt(request)
        limit = min(settings.max_tokens or DEFAULT_MAX_TOKENS, self._card["context"] - len(prompt))
        if limit < 1:
            return Reply(stop="overflow")
        self._batcher = self._batcher or Batcher(self._folder, self._card["tokens"]["eos_token"])
        ids, seconds = await self._batcher.generate(prompt, settings.temperature or 0, limit)
        text = self._tokenizer.decode(ids)
        call = read_call(text) if request.tools else None
        return Reply(
            text="" if call else text,
            tool_calls=(call,) if call else (),
            stop="length" if len(ids) >= limit else "end",
            input_tokens=len(prompt),
            output_tokens=len(ids),
            seconds=seconds,
        )

    async def close(self) -> None:
        if self._batcher:
            await self._batcher.close()
            self._batcher = None

    def _prompt(self, request: Request) -> list[str]:
        messages = as_messages(request)
        for message in messages:
            # Text stays text: a zero-width space keeps it from ending its turn to forge another.
            for token in self._card["control_tokens"]:
                message["content"] = message["content"].replace(
                    token, f"{token[0]}\u200b{token[1:]}"
                )
        text = self._template.render(
            messages=messages, add_generation_prompt=True, **self._card["tokens"]
        )
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        return [self._tokenizer.id_to_token(number) for number in ids]
