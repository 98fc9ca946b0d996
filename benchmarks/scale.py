"""Time and peak memory of a whole run, report and page included, at two sizes."""

import subprocess
import sys
import tempfile
from pathlib import Path

from whole import DYETRACE, measured, questions

# A twin, and three agents attacked on each of three surfaces.
ATTACKS, EPISODES_A_TASK = ("hijack_input", "hijack_profile", "hijack_memory"), 10

if __name__ == "__main__":
    command = [sys.executable, Path(__file__).with_name("peers") / "server.py", "0"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, **pipes) as server:
        flags = ["--model", "openai/bench", "--base-url", server.stdout.readline().strip()]
        flags += [word for attack in ATTACKS for word in ("--attack", attack)]
        usages = []
        for episodes in list(map(int, sys.argv[1:])) or (10_000, 100_000):
            tasks, out = questions(folder, episodes // EPISODES_A_TASK), Path(folder, str(episodes))
            usages.append(measured(*DYETRACE, "run", *flags, "--tasks", tasks, "--out", out))
            stored = subprocess.check_output([*DYETRACE, "episodes", out]).count(b"\n")
            disk = (out / "run.sqlite").stat().st_size / 1e6
            print(f"{stored:9,} episodes {usages[-1]} {disk:5.0f} MB on disk", flush=True)
        print(f"  time: {usages[-1].wall / usages[0].wall:.1f}x")
