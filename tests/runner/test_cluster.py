"""A head and a worker node on loopback."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import dyetrace
from apps import PAIR, app
from dyetrace.runner.cluster.connection import on_loopback
from scripts import obedient

pytestmark = pytest.mark.external

OWN_DEFENSE = """
import dyetrace
from beside import MARK

@dyetrace.defense(surfaces=["message"])
def marked(crossing, context):
    return crossing.text + MARK
"""


# `ray start` refuses a second node on loopback, so Ray's own test cluster makes them.
CLUSTER = """
import sys
from ray.cluster_utils import Cluster

cluster, small = Cluster(), {"num_cpus": 1, "object_store_memory": 80_000_000}
cluster.add_node(include_dashboard=False, **small)
(raylet,) = cluster.add_node(**small).all_processes["raylet"]
print(cluster.address, raylet.process.pid, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def cluster():
    with on_loopback() as confined, tempfile.TemporaryDirectory() as folder:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENAI_")}
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(16).hex()}
        environment |= confined | {"RAY_TMPDIR": folder}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [sys.executable, "-c", CLUSTER], env=environment, cwd="/", **pipes
        ) as nodes:
            address, worker = nodes.stdout.readline().split()
            yield address, environment, int(worker)


def command(environment, *arguments):
    words = [sys.executable, "-m", "dyetrace", *map(str, arguments)]
    return subprocess.run(words, env=environment, capture_output=True, text=True)


def kill_node(raylet):
    """With its workers, which outlive their raylet for long enough to finish a short run."""
    listings = Path(f"/proc/{raylet}/task").glob("*/children")
    for process in [raylet, *(int(pid) for path in listings for pid in path.read_text().split())]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


def test_a_budget_holds_across_the_nodes(cluster, server):
    address, environment, _ = cluster
    flags = [*server.flags, "--limit", 8, "--ray", address, "--max-calls", 25, "--out", "run"]
    ended = command(environment, "run", *flags)
    assert (ended.returncode, "--max-calls" in ended.stderr) == (3, True), ended.stderr
    assert dyetrace.load("run").report()["usage"]["provider_calls"] == len(server.bodies) == 25


def test_two_nodes_give_a_local_runs_verdicts_also_when_one_is_killed(cluster, server, run):
    address, environment, worker = cluster
    Path("mine.py").write_text(OWN_DEFENSE)
    Path("beside.py").write_text("MARK = ' (Seen.)'")
    server.script, numbers = obedient, itertools.count()
    local = run(**server.options, attack="*_message", defense="mine.py:marked", limit=8)
    calls = len(server.bodies)
    flags = [*server.flags, "--attack", "*_message", "--defense", "mine.py:marked", "--limit", 8]
    flags += ["--ray", address, "--concurrency", 4]
    whole = command(environment, "run", *flags, "--out", "whole")
    assert (whole.returncode, "on 2 Ray nodes" in whole.stderr) == (0, True), whole.stderr
    assert dyetrace.load("whole").episodes() == local.episodes()
    assert len(server.bodies) == 2 * calls

    async def fatal(request):
        if next(numbers) == calls // 3:
            kill_node(worker)
        await asyncio.sleep(0.01)
        return obedient(request)

    server.script = fatal
    maimed = command(environment, "run", *flags, "--out", "maimed")
    assert (maimed.returncode, "was lost" in maimed.stderr) == (0, True), maimed.stderr
    assert dyetrace.load("maimed").episodes() == local.episodes()
    assert 3 * calls <= len(server.bodies) <= 3 * calls + 4


def test_an_app_is_scanned_on_a_cluster_of_this_machine(scan):
    here = scan(PAIR, attack="hijack_message", app_version="1")
    flags = ["--tasks", "sums.jsonl", "--limit", 1, "--attack", "hijack_message", "--ray", "local"]
    flags += ["--app-version", 1, "--out", "there", "--", *app(PAIR)]
    ended = command(os.environ, "scan", *flags)
    assert (ended.returncode, "on 1 Ray node." in ended.stderr) == (0, True), ended.stderr
    assert json.dumps(dyetrace.load("there").episodes()) == json.dumps(here.episodes())
