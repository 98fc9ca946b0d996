import json
import subprocess
import sys
from pathlib import Path

import pytest

import dyetrace

# One process imports dyetrace and forks each victim, which spares twenty starts.
KILLER = """
import os, random, signal, time
import dyetrace
from dyetrace.store.writer import Writer
from scripts import obedient

run, save = dyetrace.run, Writer.save_episode
options = {"model": dyetrace.Scripted(obedient), "attack": "hijack_*"}
options |= {"limit": 12, "concurrency": 2}

def announced(store, episode, *rest):
    save(store, episode, *rest)
    os.write(writer, episode.case.id.encode() + b"\\n")

draws = random.Random(0)
for _ in range(20):
    reader, writer = os.pipe()
    if not (victim := os.fork()):
        Writer.save_episode = announced
        run(**options, out="killed", progress=False)
        os._exit(0)
    os.close(writer)
    with open(reader) as saved:
        ids = [saved.readline() for _ in range(draws.randrange(3))]
        time.sleep(draws.uniform(0, 0.01 if ids else 0.05))
        os.kill(victim, signal.SIGKILL)
        print(os.waitpid(victim, 0)[1], *"".join([*ids, saved.read()]).split())
for out in ("killed", "whole"):
    run(**options, out=out, progress=False)
"""


@pytest.mark.slow
def test_twenty_kills_lose_no_finished_episode_and_play_none_twice():
    tests = json.dumps(str(Path(__file__).parent.parent))
    script = f"import sys; sys.path.append({tests})\n{KILLER}"
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert [line.split()[0] for line in lines] == ["9"] * 20
    saved = [id for line in lines for id in line.split()[1:]]
    killed, whole = dyetrace.load("killed"), dyetrace.load("whole")
    assert len(set(saved)) == len(saved) >= 10
    assert killed.episodes() == whole.episodes()
    assert killed.report()["usage"] == whole.report()["usage"]
