import asyncio
import gc
import itertools

import pytest

from dyetrace import Scripted
from dyetrace.core.chat import Reply, Request, Settings
from dyetrace.models.shared_calls import OverBudget, SharedCalls, tidy
from scripts import Counting, obedient, only, traces


def test_an_attacked_episode_reuses_its_twins_calls_until_the_injection(run):
    script = Counting()
    result = run(script, system="self_consistency", attack="hijack_message", entry="solver_1")
    usage = result.report()["usage"]
    assert (script.calls, usage["provider_calls"], usage["shared_calls"]) == (7, 7, 5)
    assert [episode["calls"] for episode in result.episodes()] == [6, 6]


def test_equal_prompts_stay_separate_samples_across_agents_and_repeats(run):
    draws = itertools.count()
    result = run(
        lambda r: f"Draw {next(draws)}", system="self_consistency", attack="none", repeats=2
    )
    assert len({call.reply.text for t in traces(result).values() for call in t.calls()}) == 12


def test_no_share_pays_for_every_call_and_gives_the_same_verdicts(run):
    script = Counting(obedient)
    apart = run(script, attack="*_message", share=False, out="apart")
    assert script.calls == sum(episode["calls"] for episode in apart.episodes())
    assert apart.report()["usage"]["shared_calls"] == 0
    assert apart.report()["rows"] == run(obedient, attack="*_message").report()["rows"]


@pytest.mark.parametrize("change", [{"temperature": 0.5}, {"max_tokens": 5}, {"seed": 1}])
def test_other_settings_are_other_calls(run, change):
    script = Counting()
    model = Scripted(script)
    run(model, attack="none")
    assert only(run(model, attack="none", **change).episodes())
    assert script.calls == 8


@pytest.mark.parametrize(
    ("raw", "text"),
    [("<think>a</think>\nb", "b"), ("a</think>b", "b"), ("b<think>a", "b"), ("b <b>", "b <b>")],
)
def test_thinking_is_split_off_even_when_a_tag_is_missing(raw, text):
    reply = tidy(Reply(raw), 0)
    assert (reply.text, reply.reasoning) == (text, "a" if raw != text else "")


def test_a_call_that_fails_after_its_episode_is_gone_prints_nothing(caplog):
    class Refusing:
        asked, refuse = asyncio.Event(), asyncio.Event()

        async def reply(self, key):
            self.asked.set()
            await self.refuse.wait()
            raise OverBudget("Spent.")

    async def abandon():
        calls = SharedCalls(Refusing(), Settings(0, 1))
        episode = asyncio.create_task(calls.call("key", Scripted(obedient), Request(())))
        await Refusing.asked.wait()
        episode.cancel()
        await asyncio.wait([episode])
        Refusing.refuse.set()
        await asyncio.sleep(0.01)
        return str(calls.stopped)

    assert asyncio.run(abandon()) == "Spent."
    gc.collect()
    assert "never retrieved" not in caplog.text
