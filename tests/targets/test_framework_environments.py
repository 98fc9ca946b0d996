"""Building a framework's environment, with stand-ins for the commands that would install it."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dyetrace.errors import RunStopped, UsageError
from dyetrace.targets import framework_environments as environments
from dyetrace.targets.framework_environments import python_for


class Installer:
    def __init__(self):
        self.installs, self.complaint, self.notes = 0, "", []

    def __call__(self, command, **_):
        if "venv" in command:
            Path(command[command.index("venv") + 1], "bin").mkdir(parents=True)
            return subprocess.CompletedProcess(command, 0, "", "")
        self.installs += 1
        return subprocess.CompletedProcess(command, bool(self.complaint), "", self.complaint)

    def build(self, framework="autogen"):
        return python_for(framework, self.notes.append)


@pytest.fixture
def installer(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(subprocess, "run", installer := Installer())
    return installer


def test_an_environment_is_built_once_however_many_ask_at_once(installer, tmp_path):
    with ThreadPoolExecutor(4) as threads:
        (python,) = set(threads.map(installer.build, ["autogen"] * 8))
    assert python.is_relative_to(tmp_path / "cache/dyetrace")
    assert installer.installs == len(installer.notes) == 1


def test_each_framework_has_an_environment_of_its_own(installer):
    assert installer.build("autogen") != installer.build("crewai")


def test_a_failed_install_says_why_and_leaves_nothing_to_be_taken_for_built(installer, tmp_path):
    installer.complaint = "No matching distribution found"
    with pytest.raises(RunStopped, match=r"(?s)install autogen: No matching .* need no framework"):
        installer.build()
    assert not list(tmp_path.rglob(".built"))

    (half_built,) = tmp_path.rglob("bin")
    (half_built / "stale").touch()
    installer.complaint = ""
    installer.build()
    assert installer.installs == 2
    assert not (half_built / "stale").exists()


def test_other_requirements_get_another_environment(installer, monkeypatch, tmp_path):
    before = installer.build()
    (tmp_path / "autogen.txt").write_text("autogen-agentchat==0.0.1\n")
    monkeypatch.setattr(environments, "APPS", tmp_path)
    assert installer.build() != before


def test_a_cache_that_cannot_be_written_names_the_way_out(installer, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(UsageError, match="XDG_CACHE_HOME"):
        installer.build()
