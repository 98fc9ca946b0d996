import asyncio

import pytest

import dyetrace
from scripts import obedient


def test_every_public_name_exists():
    assert all(getattr(dyetrace, name).__name__.endswith(name) for name in dyetrace.__all__)


def test_run_and_arun_agree_inside_a_running_loop_as_in_a_notebook(server):
    server.script = obedient
    options = {**server.options, "attack": "hijack_message", "limit": 1, "progress": False}

    async def cell():
        return dyetrace.run(**options, out="a"), await dyetrace.arun(**options, out="b")

    plain, awaited = asyncio.run(cell())
    assert len(plain.episodes()) == 3
    assert plain.episodes() == awaited.episodes() == dyetrace.load("a").episodes()


def test_a_mistyped_option_gets_a_suggestion(run):
    with pytest.raises(dyetrace.UsageError, match="Did you mean 'attack'"):
        run(attacks="hijack")
