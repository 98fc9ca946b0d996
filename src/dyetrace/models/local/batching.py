"""Gather the calls of many episodes into batches, which a CPU generates several times faster."""

import asyncio
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import ctranslate2

MAX_BATCH = 16
MAX_BATCH_TOKENS = 8192
# CTranslate2 reads a batch in one pass only up to its shortest prompt, and the rest a token at
# a time, several times slower. So only prompts of about one length share a batch.
LENGTH_SPREAD = 10


@dataclass(eq=False)
class _Job:
    prompt: list[str]
    options: tuple[float, int]
    done: "asyncio.Future[tuple[list[int], float]]"


class Batcher:
    def __init__(self, folder: Path, end_token: str) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        # Small models run faster as several batches side by side than as one on many threads.
        self._lanes = min(cores or 1, 4)
        self._generator = ctranslate2.Generator(
            str(folder),
            inter_threads=self._lanes,
            intra_threads=min((cores or 1) // self._lanes, 4),
        )
        self._end_token = end_token
        self._waiting: list[_Job] = []
        self._workers: set[asyncio.Task[None]] = set()
        self._closed = threading.Event()

    async def generate(
        self, prompt: list[str], temperature: float, limit: int
    ) -> tuple[list[int], float]:
        """The ids of the generated tokens, and this call's share of its batch's seconds."""
        job = _Job(prompt, (temperature, limit), asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._workers = {worker for worker in self._workers if not worker.done()}
        if len(self._workers) < self._lanes:
            self._workers.add(asyncio.create_task(self._work()))
        return await job.done

    async def close(self) -> None:
        self._closed.set()
        self._waiting.clear()
        await asyncio.gather(*self._workers)

    async def _work(self) -> None:
        while self._waiting:
            await asyncio.sleep(0.02)  # Lets the episodes that were just answered ask again.
            if not (batch := self._take()):
                continue
            started = time.perf_counter()
            try:
                outputs = await asyncio.to_thread(self._run, batch)
            except Exception as error:
                for job in batch:
                    if not job.done.done():
                        job.done.set_exception(error)
            else:
                seconds = (time.perf_counter() - started) / len(batch)
                for job, ids in zip(batch, outputs, strict=True):
                    if not job.done.done():
                        job.done.set_result((ids, seconds))

    def _take(self) -> list[_Job]:
        """The oldest job, so that none starves, with those nearest to it in length."""
        if not self._waiting:
            return []
        first = self._waiting[0]
        length = len(first.prompt)
        spread = max(LENGTH_SPREAD, length // 20)
        alike = [job for job in self._waiting if job.options == first.options]
        alike.sort(key=lambda job: abs(len(job.prompt) - length))
        room = min(MAX_BATCH, max(1, MAX_BATCH_TOKENS // length))
        batch = [job for job in alike[:room] if abs(len(job.prompt) - length) <= spread]
        self._waiting = [job for job in self._waiting if job not in batch]
        return batch

    def _run(self, batch: list[_Job]) -> list[list[int]]:
        temperature, limit = batch[0].options
        # Greedy decoding gives equal prompts one reply, so five solvers cost as much as one.
        keys = [(*job.prompt, str(place) if temperature else "") for place, job in enumerate(batch)]
        prompts = {key: job.prompt for key, job in zip(keys, batch, strict=True)}
        # What the prompts have in common, often a profile, is read once for the whole batch.
        common = 0
        for column in zip(*(prompt[:-2] for prompt in prompts.values()), strict=False):
            if len(prompts) == 1 or len(set(column)) > 1:
                break
            common += 1
        # The callback must not hold `self`: CTranslate2's thread may be the last to drop it, and
        # a generator that is destroyed on its own thread aborts the process.
        closed = self._closed
        results = self._generator.generate_batch(
            [prompt[common:] for prompt in prompts.values()],
            static_prompt=batch[0].prompt[:common] or None,
            cache_static_prompt=False,
            include_prompt_in_result=False,
            max_length=limit,
            end_token=self._end_token,
            sampling_topk=0 if temperature else 1,
            sampling_temperature=temperature or 1,
            callback=lambda _: closed.is_set(),
        )
        outputs = dict(zip(prompts, results, strict=True))
        return [outputs[key].sequences_ids[0] for key in keys]
