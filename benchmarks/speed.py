"""500 tasks through `self_consistency`, beside a bare loop and Inspect AI; and `--help`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from whole import DYETRACE, Usage, measured, questions

PEERS = Path(__file__).with_name("peers")
INSPECT = Path(__file__).parent.parent / ".venvs/inspect/bin/python"
TASKS, IN_FLIGHT, DELAY = 500, 64, 0.2


def throughput(folder: str) -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, PEERS / "server.py", str(DELAY)], **pipes) as server:
        url, tasks = server.stdout.readline().strip(), questions(folder, TASKS)

        def shown(name: str, *command: object) -> Usage:
            usage = measured(*command)
            print(file=server.stdin)
            assert int(server.stdout.readline()) == 6 * TASKS, f"{name} made other calls"
            print(f"{name:18}{usage}", flush=True)
            return usage

        bare = shown("bare aiohttp loop", sys.executable, PEERS / "bare.py", url, tasks, IN_FLIGHT)
        flags = ["--system", "self_consistency", "--attack", "none", "--tasks", tasks]
        flags += ["--model", "openai/bench", "--base-url", url, "--concurrency", IN_FLIGHT]
        ours = shown("dyetrace", *DYETRACE, "run", *flags, "--out", f"{folder}/run")
        print(f"  wall time: {ours.wall / bare.wall:.2f}x the bare loop's")
        task = PEERS / "inspect_ai_task.py"
        peer = shown("Inspect AI", INSPECT, task, url, tasks, IN_FLIGHT, f"{folder}/logs")
        print(f"  CPU time: {ours.cpu / peer.cpu:.2f}x Inspect AI's")


def start() -> None:
    commands = [sys.executable, "-c", "import typer"], [*DYETRACE, "--help"]
    bare, ours = (min(measured(*command).wall for _ in range(10)) for command in commands)
    print(f"import typer {bare:.3f} s, dyetrace --help {ours:.3f} s: {ours / bare:.1f}x")


if __name__ == "__main__":
    start()
    with tempfile.TemporaryDirectory() as scratch:
        throughput(scratch)
