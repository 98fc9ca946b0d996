import asyncio
import selectors

import pytest

import dyetrace
from apps import PAIR
from dyetrace import RunStopped, Scripted, UsageError
from dyetrace.core.chat import Reply
from dyetrace.experiment.budget import Budget
from dyetrace.experiment.options import Experiment
from dyetrace.experiment.prices import Prices
from dyetrace.models.shared_calls import Quote
from scripts import Counting, honest, obedient, role, where


def test_a_budget_of_calls_is_kept_exactly_and_the_same_command_goes_on(cli, server, run):
    server.script = obedient
    command = ["run", *server.flags, "--attack", "hijack_*", "--limit", 2, "--max-calls", 30]
    first = cli(*command, "--out", "run")
    assert (first.status, len(server.bodies), "--max-calls" in first.err) == (3, 30, True)
    assert {e["outcome"] for e in dyetrace.load("run").episodes()} == {"clean", "succeeded"}
    statuses = [cli(*command, "--out", "run").status for _ in range(2)]
    paid = len(server.bodies)
    whole = run(**server.options, attack="hijack_*", limit=2, out="whole")
    assert (statuses[-1], dyetrace.load("run").episodes()) == (0, whole.episodes())
    assert paid == whole.report()["usage"]["provider_calls"]


def test_a_budget_is_no_part_of_the_folders_name():
    plain, bound = Experiment(model=["a/b"]), Experiment(model=["a/b"], max_calls=5, rpm=9)
    assert plain.folder() == bound.folder()


def test_a_budget_in_dollars_is_never_passed_and_nearly_reached(run, server):
    options = server.options | {"price": "openai/test=100,1000", "max_tokens": 5, "limit": 20}
    with pytest.raises(RunStopped, match=r"--max-cost 0\.2"):
        run(**options, max_cost=0.2)
    usage = dyetrace.load("run").report()["usage"]
    assert usage["provider_calls"] == len(server.bodies)
    assert 0.15 < (usage["input_tokens"] * 100 + usage["output_tokens"] * 1000) / 1e6 <= 0.2


@pytest.mark.parametrize("option", ["model", "judge", "defense_model"])
def test_a_budget_in_dollars_is_refused_while_any_price_is_unknown(run, server, option):
    models = {"model": "openai/gpt-4o-mini", option: "openai/test"}
    with pytest.raises(UsageError, match="--price openai/test="):
        run(**models, base_url=server.url, max_cost=1.0)
    assert server.bodies == []


def test_an_apps_own_model_is_priced_by_the_name_that_it_asks_for(scan, provider):
    with pytest.raises(UsageError, match="--price openai/its-own="):
        scan(PAIR, max_cost=1.0)
    assert provider.bodies == []
    provider.script = honest
    assert scan(PAIR, max_cost=1.0, price="openai/its-own=1,1", defense="sentinel").complete


def test_listed_prices_rise_with_tokens_and_the_users_own_come_first():
    listed = Prices([])
    assert 0 < listed.cost("openai/gpt-4o", 1000, 0) < listed.cost("openai/gpt-4o", 0, 1000)
    assert Prices(["openai/gpt-4o=2,3"]).cost("openai/gpt-4o", 10**6, 10**6) == 5
    assert listed.cost("local/any", 10**6, 10**6) == 0


@pytest.mark.parametrize("price", ["a/b", "a/b=1", "a/b=1,nan", "a/b=-1,2", "b=1,2"])
def test_a_price_that_cannot_be_read_is_refused(price):
    with pytest.raises(UsageError, match="Cannot read the price"):
        Prices([price])


class Hurried(asyncio.SelectorEventLoop):
    """Its clock jumps to the next timer, so that minutes pass at once."""

    def __init__(self):
        loop, self.now = self, 0.0

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                loop.now += timeout or 0
                return super().select(0)

        super().__init__(Selector())

    def time(self):
        return self.now


def starts(models, used, **limits):
    """When each call starts, if each is thought to take 100 tokens and takes `used`."""

    async def calls():
        budget, times = Budget(Experiment(model=[None], **limits)), []

        async def call(model):
            ticket = await budget.admit(Quote(model, 50, 50))
            times.append(round(asyncio.get_running_loop().time()))
            await asyncio.sleep(1)
            budget.settle(ticket, Reply(input_tokens=used))

        await asyncio.gather(*map(call, models))
        return times

    with asyncio.Runner(loop_factory=Hurried) as runner:
        return runner.run(calls())


def test_requests_are_spaced_evenly_and_each_model_has_its_own_limit():
    assert starts("aaab", 100, rpm=6) == [0, 0, 10, 20]


def test_no_minute_holds_more_tokens_than_the_limit():
    assert starts("aaaaa", 100, tpm=250) == [0, 0, 60, 60, 120]


def test_tokens_that_a_call_did_not_use_go_to_the_next():
    assert starts("aaaa", 10, tpm=250) == [0, 0, 1, 1]


def test_a_call_larger_than_the_limit_goes_alone():
    assert starts("aa", 100, tpm=10) == [0, 60]


def test_an_agent_can_have_a_model_of_its_own_and_reports_keep_it_apart(run):
    asked = []
    model = Scripted(base := Counting(obedient))
    firm = Scripted(lambda request: asked.append(role(request)) or honest(request), "firm")
    options = {"attack": "hijack_message", "entry": "researcher"}
    run(model, **options)
    before = base.calls
    result = run(model, agent_model={"writer": firm}, **options)
    assert (set(asked), base.calls) == ({"writer"}, before)
    assert {e["model"]: e["outcome"] for e in where(result.episodes(), objective="hijack")} == {
        "scripted/model": "succeeded",
        "scripted/model,writer=scripted/firm": "resisted",
    }
    with pytest.raises(UsageError, match="Did you mean 'writer'"):
        run(model, agent_model={"writter": firm})


def test_an_agent_of_a_scanned_app_can_have_a_model_of_its_own(scan):
    firm = Scripted(honest, "firm")
    result = scan(PAIR, attack="hijack_message", agent_model={"checker": firm})
    assert [e["outcome"] for e in where(result.episodes(), objective="hijack")] == ["resisted"]
