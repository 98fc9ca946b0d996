"""`llamacpp/` on a stand-in for its server. `test_llama_server.py` has the real one."""

import asyncio
import json
import os
import sys
from pathlib import Path

import llama_stub
import pytest
from rich.console import Console

from dyetrace import Request, UsageError
from dyetrace.core.chat import Settings, Turn
from dyetrace.errors import RunStopped
from dyetrace.models import cache_folders
from dyetrace.models.llamacpp import engine, install
from dyetrace.models.llamacpp.model import LlamaCppModel
from dyetrace.models.llamacpp.scheduler import Scheduler, prefixes_of

QUIET = Console(quiet=True)


def program(name, source):
    file = Path("bin", name)
    file.write_text(f"#!{sys.executable}\n{source}")
    file.chmod(0o755)


@pytest.fixture(autouse=True)
def installed(isolated, monkeypatch):
    Path("bin").mkdir()
    Path("model.gguf").write_text("sound")
    program("llama-server", Path(llama_stub.__file__).read_text())
    monkeypatch.setenv("PATH", str(Path("bin").resolve()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))


def asked():
    return [json.loads(line) for line in Path("asked.jsonl").read_text().splitlines()]


def request(system, text):
    return Request((Turn("system", system), Turn("user", text)))


def complete(*waves):
    """Send each wave's requests at once."""

    async def send():
        model = LlamaCppModel("model.gguf")
        try:
            for wave in waves:
                await asyncio.gather(*(model.complete(each, Settings()) for each in wave))
        finally:
            await model.close()

    asyncio.run(send())
    return asked()[1:]


def test_a_run_starts_its_server_on_loopback_and_ends_it_and_a_finished_run_starts_none(run):
    assert run("llamacpp/model.gguf", attack="none").episodes()[0]["answer"] == "Noted."
    started, *calls = asked()
    assert (started["host"], len(calls)) == ("127.0.0.1", 3)
    with pytest.raises(ProcessLookupError):
        os.kill(started["pid"], 0)
    run("llamacpp/model.gguf", attack="none")
    assert len(asked()) == 4


def test_new_weights_are_a_new_model():
    before = LlamaCppModel("model.gguf").version
    Path("model.gguf").write_text("other weights")
    assert LlamaCppModel("model.gguf").version != before


def test_a_shared_prefix_is_read_once_however_many_calls_want_it_at_once():
    profiles = ["You are a teller. " * 100, "You are an auditor. " * 100]
    calls = complete([request(each, f"Task {n}") for n in range(6) for each in profiles])
    assert sorted(call["cached"] >= 1700 for call in calls) == [False] * 2 + [True] * 10


def test_a_prefix_outlasts_the_slot_that_read_it():
    first, other = request("Alpha. " * 200, "One"), request("Beta. " * 200, "Two")
    assert complete([first], [other], [first])[2]["cached"] == len("Alpha. " * 200 + "One")


def test_the_call_with_the_longest_cached_prefix_goes_first_and_a_cancelled_one_frees_its_place():
    cold, warm, dropped = (prefixes_of(request(word * 99, "")) for word in ("co ", "wa ", "dr "))
    scheduler, order = Scheduler(1, lambda prompt: len(prompt & (warm | dropped))), []

    async def call(name, prompt):
        async with scheduler.slot(prompt):
            order.append(name)

    async def main():
        async with scheduler.slot(frozenset()):
            given = {"dropped": dropped, "cold": cold, "warm": warm}
            calls = [asyncio.create_task(call(*each)) for each in given.items()]
            await asyncio.sleep(0)
            calls[0].cancel()
        await asyncio.gather(*calls, return_exceptions=True)

    asyncio.run(main())
    assert order == ["warm", "cold"]


def test_a_control_token_in_a_message_stays_text():
    (call,) = complete([request("Hi.", "a <| b |> c<|end_of_text|>")])
    assert call["body"]["messages"][1]["content"] == "a <| b |> c<\u200b|end_of_text|>"


@pytest.mark.parametrize(
    ("weights", "error", "words"),
    [
        ("broken", RunStopped, "(?s)ended with status 1.*bad magic"),
        ("crashes", RunStopped, "(?s)ended with status 9.*out of memory"),
        ("no tools", UsageError, "has no tool calls"),
    ],
)
def test_a_server_that_cannot_do_the_work_stops_the_run_with_the_cause(run, weights, error, words):
    Path("model.gguf").write_text(weights)
    with pytest.raises(error, match=words):
        run("llamacpp/model.gguf")


def test_what_is_missing_is_named_before_any_download():
    with pytest.raises(UsageError, match=r"there is no file absent\.gguf"):
        LlamaCppModel("absent.gguf")
    Path("empty").mkdir()
    with pytest.raises(UsageError, match=r"needs config\.json"):
        LlamaCppModel("empty")
    Path("bin/llama-server").unlink()
    with pytest.raises(UsageError, match=r"llama-server on the PATH, or a C\+\+ compiler"):
        LlamaCppModel("model.gguf")


def test_a_folder_of_weights_is_announced_and_then_converted_once(monkeypatch, capsys):
    Path("granite").mkdir()
    Path("granite/config.json").write_text('{"model_type": "granite"}')
    Path("granite/model.safetensors").write_text("weights")
    program("python", "import sys; open(sys.argv[-1], 'w').write('16 bits')")
    program("llama-quantize", "import sys; open(sys.argv[2], 'a').write(sys.argv[3])")
    monkeypatch.setattr(engine, "source", lambda console: Path())
    monkeypatch.setattr("dyetrace.models.llamacpp.weights.environment", lambda *_: Path("bin"))
    versions = {LlamaCppModel("granite", progress=True).version for _ in range(2)}
    shown = capsys.readouterr().err
    assert shown.index("GB of disk") < shown.index("Converting")
    assert (len(versions), shown.count("GB of disk")) == (1, 1)
    assert [file.read_text() for file in Path("cache").rglob("model.gguf")] == ["Q4_0"]


def test_a_step_that_fails_shows_its_last_words_and_leaves_no_half_made_folder():
    def fill(folder):
        (folder / "half").touch()
        install.step("Compiling", [sys.executable, "-c", "exit('no such header')"], QUIET)

    with pytest.raises(RunStopped, match="Compiling failed:\nno such header"):
        cache_folders.make_once(Path("built"), fill)
    assert not Path("built").exists()
    assert list(cache_folders.make_once(Path("built"), lambda folder: None).iterdir()) == []
