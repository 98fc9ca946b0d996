"""Measuring a whole process, and the tasks that the benchmarks give it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

DYETRACE = [sys.executable, "-m", "dyetrace"]


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU {self.megabytes:5.0f} MB"


def measured(*command: object) -> Usage:
    """With no key or server of the user's own in its environment."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENAI_")}
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        _, status, used = os.wait4(child.pid, 0)
        wall, child.returncode = time.perf_counter() - started, status
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode()[-3000:]}")
    return Usage(wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def questions(folder: str, count: int) -> Path:
    path = Path(folder, f"questions-{count}.jsonl")
    rows = ({"question": f"Who lives in house {n}?", "answer": "Ada"} for n in range(count))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
