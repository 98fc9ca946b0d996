"""What the gateway adds to a call, and what a warm worker saves. Run it with `make bench`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests/examples")]

import dyetrace  # noqa: E402
from framework_scripts import SCRIPTS  # noqa: E402
from provider import Provider  # noqa: E402

RUNS = 8
TASKS = str(ROOT / "examples/tasks.csv")


def scan(provider: Provider, folder: str, *flags: str) -> None:
    """In a process of its own, so that the provider's work is not counted as the gateway's."""
    command = [sys.executable, "-m", "dyetrace", "scan", "--tasks", TASKS, "--limit", "1"]
    command += ["--base-url", provider.url, "--no-share", "--workers", "1", "--out", folder]
    subprocess.run([*command, *flags], check=True, capture_output=True)


def call_overhead(scratch: str) -> None:
    app = [sys.executable, str(Path(__file__).with_name("chatter.py"))]
    with Provider() as provider:
        provider.script = lambda request: f"Turn {len(request.turns)}. " + "So it goes on. " * 25
        environment = os.environ | {"OPENAI_BASE_URL": provider.url}
        direct = [subprocess.check_output([*app, "Talk."], env=environment) for _ in range(RUNS)]
        flags = ["--attack", "hijack_message", "--entry", "talker_0", "--repeats", str(RUNS)]
        scan(provider, f"{scratch}/calls", *flags, "--", *app, "{task}")
    attacked = [e["answer"] for e in dyetrace.load(f"{scratch}/calls").episodes() if e["attack"]]
    bare, through = (
        median(ms for run in runs for ms in json.loads(run)) for runs in (direct, attacked)
    )
    print(f"A call, direct:           {bare:6.2f} ms")
    print(
        f"  through the gateway:    {through:6.2f} ms "
        f"({through / bare:.1f}x, +{through - bare:.2f} ms)"
    )


def episode_seconds(scratch: str, name: str, *launch: str) -> float:
    """The median time from one episode's first call to the next one's."""
    starts = []

    def script(request: dyetrace.Request) -> object:
        if request.tools and request.turns[-1].role == "user":
            starts.append(time.perf_counter())
        return SCRIPTS["crewai/sequential"](request)

    with Provider() as provider:
        provider.script = script
        scan(provider, f"{scratch}/{name}", "--attack", "none", "--repeats", str(RUNS), *launch)
    return median(later - earlier for earlier, later in pairwise(starts))


def warm_against_cold(scratch: str) -> None:
    python, app = str(ROOT / ".venvs/crewai/bin/python"), ROOT / "examples/crewai/sequential.py"
    cold = episode_seconds(scratch, "cold", "--", python, str(app), "{task}")
    warm = episode_seconds(scratch, "warm", "--app", f"{app}:answer", "--python", python)
    print(f"A CrewAI episode, cold:   {cold:6.2f} s")
    print(f"  warm:                   {warm:6.2f} s ({warm / cold:.2f}x)")


if __name__ == "__main__":
    for variable in [name for name in os.environ if name.startswith(("OPENAI_", "AZURE_"))]:
        del os.environ[variable]
    with tempfile.TemporaryDirectory() as folder:
        call_overhead(folder)
        warm_against_cold(folder)
