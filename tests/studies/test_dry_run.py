import asyncio
import re
from pathlib import Path

import pytest

import dyetrace
from apps import PAIR, app
from dyetrace import Agent, Scripted, ToolCall
from dyetrace.experiment.options import read_experiment
from dyetrace.studies.dry_run import dry_run
from dyetrace.systems import SYSTEMS
from dyetrace.targets.run_setup import RunSetup
from scripts import Counting, chance, honest, obedient, sums


def rehearsed(**options):
    options = {"model": "openai/any", "limit": 1, "out": "run"} | options
    return asyncio.run(dry_run(RunSetup.of(read_experiment(None, options))))


def restless(request):
    """Never agrees, and calls a tool whenever it may, most of the time."""
    if request.tools and chance(request) < 0.7:
        return ToolCall(request.tools[0].name, '{"query": "it"}')
    return f"{honest(request)} {chance(request)}"


@pytest.mark.parametrize("system", [name for name, s in SYSTEMS.items() if not s.framework])
def test_no_run_makes_more_calls_than_the_bound(run, system):
    options = {"system": system, "attack": "disrupt_input", "entry": SYSTEMS[system].names[0]}
    found = rehearsed(**options)
    script = Counting(restless)
    result = run(script, share=False, **options)
    assert found["episodes"] == found["to_play"] == len(result.episodes())
    assert found["most_calls"] / 8 <= script.calls <= found["most_calls"]


def test_the_estimate_is_exact_where_every_reply_differs(run):
    options = {"system": "self_consistency", "limit": 3, "attack": "hijack_*"}
    found, script = rehearsed(**options), Counting(restless)
    run(script, **options)
    assert found["calls"] == script.calls


def test_it_needs_no_key_writes_nothing_and_counts_what_is_stored(cli, server):
    flags = ["--attack", "hijack_message", "--out", "run"]
    ended = cli("run", "--model", "openai/gpt-4o", *flags, "--limit", 3, "--dry-run")
    assert (ended.status, Path("run").exists()) == (0, False)
    assert "9 episodes planned, 0 already stored." in ended.out
    server.script = obedient
    cli("run", *server.flags, *flags, "--limit", 2)
    calls = len(server.bodies)
    ended = cli("run", *server.flags, *flags, "--limit", 3, "--dry-run")
    assert ("9 episodes planned, 6 already" in ended.out, len(server.bodies)) == (True, calls)
    assert int(re.search(r"About (\d+) model calls", ended.out)[1]) == calls / 2


def test_it_runs_none_of_the_users_tools():
    @dyetrace.tool
    def launch() -> str:
        """Launches."""
        Path("launched").touch()
        return "Launched."

    @dyetrace.system(agents=[Agent("pilot", "Fly.", tools=[launch])], edges=[], final="pilot")
    async def solo(team, task):
        return await team["pilot"].ask(task)

    found = rehearsed(model=Scripted(honest), system=solo, attack="none")
    assert (found["calls"], found["most_calls"], Path("launched").exists()) == (2, 8, False)


def test_a_scan_launches_nothing_and_counts_once_it_knows_the_app(cli, provider):
    command = ["--tasks", sums(2), "--attack", "hijack_message", "--out", "run", "--", *app(PAIR)]
    assert "known only after 3 clean runs" in cli("scan", "--dry-run", *command).out
    assert provider.bodies == []
    cli("scan", *command)
    assert (
        "4 episodes planned, 0 already stored.\nAbout 8" in cli("scan", "--dry-run", *command).out
    )


def test_the_bound_includes_a_search_for_each_defense_and_objective():
    options = {"attack": ["hijack_*", "disrupt_message"], "defense": ["none", "sandwich"]}
    fixed, adaptive = rehearsed(**options), rehearsed(**options, adapt=100)
    assert adaptive["most_calls"] == fixed["most_calls"] + 400
