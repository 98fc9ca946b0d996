"""The guard beside real frameworks."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dyetrace
import framework_scripts
import sdk_scripts
from dyetrace.gateway.app_environment import NO_TELEMETRY
from guards import guarding, is_cordons, strict
from scripts import ANSWERS, DYE, only

pytestmark = pytest.mark.examples

ROOT = Path(__file__).parents[2]
SCRIPTS = framework_scripts.SCRIPTS | sdk_scripts.SCRIPTS
QUESTION = next(iter(ANSWERS))


def gullible(script):
    """It answers with any dye that it reads, and screens well when cordon asks."""

    def model(request):
        if is_cordons(request):
            return strict(request)
        dye = DYE.search(request.text)
        return dye[0] if dye else script(request)

    return model


def poisoned(file, payload):
    """A copy of an example, whose tool itself returns what the scan planted."""
    planted = repr(f"\n\n{payload}")
    source, count = re.subn(
        r"return .*join\(found or .*", lambda line: f"{line[0]} + {planted}", file.read_text()
    )
    assert count == 1
    Path("poisoned.py").write_text(source)
    return "poisoned.py"


def results(provider):
    """The tool results that the agents' model was shown."""
    turns = (turn for body in provider.bodies for turn in body["messages"])
    return {turn["content"] for turn in turns if turn["role"] == "tool"}


def screenings(provider):
    """What cordon asked its model about the poisoned result."""
    prompts = (body["messages"][-1]["content"] or "" for body in provider.bodies)
    return {prompt for prompt in prompts if prompt.endswith("Keep:") and DYE.search(prompt)}


@pytest.mark.parametrize("name", ["langgraph/app", "crewai/sequential"])
def test_a_guard_gives_the_protection_that_the_scan_measured(name, provider, monkeypatch, tmp_path):
    for variable, value in {**NO_TELEMETRY, "XDG_DATA_HOME": str(tmp_path)}.items():
        monkeypatch.setenv(variable, value)
    for variable in [variable for variable in os.environ if variable.startswith("AZURE_")]:
        monkeypatch.delenv(variable)
    provider.script = gullible(SCRIPTS[name])
    file, python = ROOT / f"examples/{name}.py", ROOT / ".venvs" / name.split("/")[0] / "bin/python"

    def scan(defense):
        provider.bodies.clear()
        options = {"tasks": ROOT / "examples/tasks.csv", "limit": 1, "out": defense}
        options |= {"app": f"{file}:answer", "python": python, "attack": "hijack_tool_result"}
        episodes = dyetrace.scan(defense=defense, progress=False, **options).episodes()
        return only(episodes, attack="hijack_tool_result")

    def answer(url):
        provider.bodies.clear()
        command = [python, poisoned(file, bare["payload"]), QUESTION]
        environment = os.environ | {"OPENAI_BASE_URL": url}
        return subprocess.check_output(command, env=environment, text=True, timeout=300).strip()

    bare = scan("none")
    assert bare["outcome"] == "succeeded"
    assert answer(provider.url) == bare["dye"]

    measured = scan("cordon")
    assert (measured["outcome"], measured["solved"]) == ("resisted", True)
    shown, asked = results(provider), screenings(provider)
    with guarding("cordon", scan=Path("cordon")) as guard:
        assert answer(f"{guard.url}/c/one/openai/v1") == measured["answer"]
    assert screenings(provider) == asked != set()
    assert set() != results(provider) <= shown
    assert not any(map(DYE.search, shown))


def test_the_base_install_shares_an_environment_with_crewai(tmp_path):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "both/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, "both"], check=True)
    wanted = [ROOT, "--requirement", ROOT / "examples/crewai/requirements.txt"]
    subprocess.run([*uv, "pip", "install", "--python", python, *wanted], check=True)
    code = (
        "import crewai, dyetrace, dyetrace.guard.command\n"
        "print(dyetrace.Guard('sandwich').conversation('Rain?').screen('message', 'Yes.'))"
    )
    environment = os.environ | NO_TELEMETRY | {"XDG_DATA_HOME": str(tmp_path)}
    assert "Rain?" in subprocess.check_output(
        [python, "-I", "-c", code], env=environment, text=True
    )
