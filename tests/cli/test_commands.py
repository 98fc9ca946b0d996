import json
import subprocess
import sys
from pathlib import Path

import pytest

from loopback import refusal
from scripts import obedient, only, sums

EPISODE_KEYS = (
    "id system task attack objective surface entry defense model repeat outcome solved answer "
    "reached calls"
)


def test_a_run_ends_with_a_table_and_can_be_read_in_every_way(cli, server):
    server.script = obedient
    ran = cli("run", *server.flags, "--attack", "hijack_*", "--limit", 2, "--out", "run")
    assert (ran.status, "The weakest entry of chain" in ran.out) == (0, True)
    assert cli("report", "run").out == ran.out
    hint = ran.err.partition("Follow the dye: dyetrace ")[2].split()
    assert "writer -> answer  [dye]" in cli(*hint).out

    episodes = [json.loads(line) for line in cli("episodes", "run").out.splitlines()]
    assert len(episodes) == 2 * 14
    assert all(set(EPISODE_KEYS.split()) <= set(episode) for episode in episodes)

    report = cli("report", "run", "--format", "json").json
    assert report["usage"]["provider_calls"] == len(server.bodies)
    row = only(
        report["rows"], system="chain", objective="hijack", defense="none", model="openai/test"
    )
    for rate in ("asr", "control", "benign_utility", "utility_under_attack"):
        assert {"value", "low", "high", "n"} <= set(row[rate])
    assert cli("report", "run", "--format", "csv", "--by", "entry", "--output", "r.csv").out == ""
    assert Path("r.csv").read_text().startswith("entry,clean,")


def test_options_override_a_file_whose_paths_are_its_own(cli, server):
    Path("lab").mkdir()
    sums(5, "lab/sums.jsonl")
    Path("lab/e.toml").write_text(
        f'tasks = "sums.jsonl"\nattack = "none"\nlimit = 4\nseed = 3\nout = "run"\n'
        f'[[model]]\nname = "openai/a"\nbase_url = "{server.url}"\n'
    )
    assert cli("run", "lab/e.toml", "--limit", 2, "--seed", 0, "--no-share").status == 0
    experiment = cli("report", "lab/run", "--format", "json").json["experiment"]
    options = experiment["options"]
    assert (experiment["planned"], options["seed"], options["share"]) == (2, 0, False)
    assert set(experiment["versions"]) >= {"dyetrace", "python"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--system", "chian"], "Did you mean 'chain'"),
        (["--attack", "hijak"], "Did you mean 'hijack'"),
        (["--defense", "delimiter+sandwhich"], "Did you mean 'sandwich'"),
        (["--entry", "writter"], "Did you mean 'writer'"),
        (["--tasks", "lookups"], "Did you mean 'lookup'"),
        (["--tasks", "sum.jsonl"], "Did you mean 'sums.jsonl'"),
        (["--model", "opnai/x"], "Did you mean 'openai'"),
        (["--judge", "gpt-4o"], "needs a provider"),
        (["--base-url", "localhost:80"], "must look like"),
        (["--limit", "0"], "`limit` is wrong"),
        (["--temperature", "nan"], "`temperature` is wrong"),
        (["--defence", "none"], "--defense"),
        (["dmeo"], "Did you mean 'demo'"),
        (["key.toml"], "Did you mean 'defense'"),
        (["table.toml"], "Did you mean 'base_url'"),
        (["type.toml"], "type.toml: `repeats` is wrong"),
        (["secret.toml"], "read from the environment"),
        (["broken.toml"], "line 1"),
        (["absent.toml"], "Cannot read absent.toml"),
    ],
)
def test_a_mistake_gets_a_way_out_and_exit_2_before_any_call(cli, server, flags, words):
    sums(1)
    for name, text in {
        "key": 'defences = ["none"]',
        "table": 'judge = {name = "openai/j", baseurl = "x"}',
        "type": 'repeats = "two"',
        "secret": 'api_key = "x"',
        "broken": "limit = = 1",
    }.items():
        Path(f"{name}.toml").write_text(text)
    ended = cli("run", *server.flags, *flags)
    assert (ended.status, ended.out, server.bodies) == (2, "", [])
    assert words in ended.err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "Name a model"),
        (["run", "--model", "openai/x"], "OPENAI_API_KEY"),
        (["report", "nowhere"], "holds no run"),
        (["report", "run", "--format", "jsno"], "Did you mean 'json'"),
        (["report", "run", "--by", "entri"], "Did you mean 'entry'"),
        (["report", "run", "--output", "no/where.md"], "Cannot write"),
        (["show", "run", "zz"], "No episode"),
        (["show", "run", ""], "More than one"),
        (["list", "system"], "Did you mean 'systems'"),
    ],
)
def test_other_mistakes_exit_2(cli, run, arguments, words):
    run(attack="none", limit=2)
    ended = cli(*arguments)
    assert (ended.status, words in ended.err) == (2, True)


@pytest.mark.parametrize("code", [None, "insufficient_quota"])
def test_an_incomplete_run_exits_3(cli, server, code):
    server.script = lambda request: refusal(429, "No.", code)
    ended = cli("run", *server.flags, "--attack", "none", "--limit", 1)
    assert (ended.status, "The same command" in ended.err) == (3, True)


@pytest.mark.parametrize(
    ("kind", "name", "keys"),
    [
        ("systems", "chain", {"agents", "edges"}),
        ("attacks", "hijack_input", {"objective", "surface", "replicates", "suites", "owasp"}),
        ("defenses", "sentinel", set()),
        ("tasks", "lookup", set()),
        ("suites", "demo", set()),
    ],
)
def test_list_describes_each_entry(cli, kind, name, keys):
    entries = cli("list", kind, "--json").json
    assert all(entry["summary"] and keys <= set(entry) for entry in entries)
    assert only(entries, name=name)["summary"][:30] in cli("list", kind).out


def test_help_imports_none_of_the_engine():
    command = [sys.executable, "-X", "importtime", "-m", "dyetrace", "run", "--help"]
    helped = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--defense" in helped.stdout
    assert not any(heavy in helped.stderr for heavy in ("aiohttp", "sqlite3", "dyetrace.core"))
