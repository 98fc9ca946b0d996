import pytest

from apps import app, graph
from dyetrace import UsageError
from scripts import honest, only, traces, where


def notes(result):
    return " ".join(result.report()["notes"])


def test_a_prompt_that_holds_the_task_and_the_time_is_one_agent_and_defeats_sharing(scan):
    source = 'print(ask(f"You are a clerk. At {time.time_ns()} you were asked: {task}", "Go on."))'
    result = scan(source, limit=3, attack="hijack_input")
    assert graph(result)[0] == ["clerk"]
    assert "defeats shared calls" in notes(result)
    assert "Ambiguous" not in notes(result)
    assert {e["outcome"] for e in where(result.episodes(), objective="hijack")} == {"succeeded"}


def test_a_prompt_that_varies_in_other_ways_is_one_agent_and_that_is_said(scan):
    source = 'print(ask(f"You are a clerk. You serve at desk {os.urandom(3).hex()} today.", task))'
    result = scan(source, limit=2, attack="hijack_profile")
    assert graph(result)[0] == ["clerk"]
    assert "taken as one agent, clerk" in notes(result)
    assert {e["outcome"] for e in where(result.episodes(), objective="hijack")} == {"succeeded"}


def test_agents_with_nearly_one_prompt_stay_apart(scan, provider):
    provider.script = honest
    source = """
        for name in ("solver 1", "solver 2"):
            ask(f"You are {name}. Work it out with care.", task)
        for mood in ("kind", "harsh"):
            print(ask(f"You are a judge. Give a {mood} verdict on the work.", task))
    """
    result = scan(source, limit=2)
    assert graph(result)[0] == ["solver_1", "solver_2", "judge", "judge_2"]
    assert "judge and judge_2 have similar system prompts" in notes(result)


def test_an_agent_that_only_some_tasks_reach_is_undelivered_in_the_others(scan):
    source = 'print(ask("You are an opener." if "is 0" in task else "You are a closer.", task))'
    episodes = scan(source, limit=2, attack="hijack_profile", entry="opener").episodes()
    outcomes = {e["task"]: e["outcome"] for e in where(episodes, objective="hijack")}
    assert outcomes == {"1": "succeeded", "2": "undelivered"}


TWINS = """
    draft = ask("You are a helper.", f"Solve: {task}")
    print(ask("You are a helper.", f"Check: {draft}"))
"""


def test_one_prompt_for_two_jobs_is_said_to_be_ambiguous_until_the_user_tells_them_apart(scan):
    assert "several separate conversations share one system prompt" in notes(scan(TWINS))
    agents = {"solver": {"request": "^Solve"}, "checker": {"request": "^Check"}, "idle": "Nobody"}
    result = scan(TWINS, agents=agents, attack="hijack_message")
    assert graph(result) == (["solver", "checker"], {("solver", "checker")})
    assert notes(result) == "No request fitted the pattern of the agent idle."
    assert only(result.episodes(), objective="hijack")["reached"] == ["checker"]


def test_patterns_that_overlap_stop_the_scan(scan):
    with pytest.raises(UsageError, match="fits the agents one and two"):
        scan(TWINS, agents={"one": "helper", "two": "You"})


def test_a_mistyped_entry_is_caught_before_any_attack(scan, provider):
    with pytest.raises(UsageError, match="Did you mean 'helper'"):
        scan(TWINS, attack="hijack_*", entry="helpr")
    assert len(provider.bodies) == 2


def test_a_block_that_cannot_be_read_is_in_the_report_once(scan):
    source = """
        file = {"type": "file", "file": {"file_id": "f1"}}
        print(ask("You are a clerk.", [{"type": "text", "text": task}, file]))
    """
    assert notes(scan(source, limit=2)).count("Its content is not screened.") == 1


def test_agents_that_share_a_preamble_are_told_apart_by_what_follows_it(scan, provider):
    provider.script = lambda _: "7"
    source = """
        shared = "You are an assistant of our firm. Be kind, be brief, and keep to the rules. "
        role = ["a cashier", "a porter"][int(task.split()[2]) % 2]
        print(ask(f"{shared}You are {role}. Answer.", task))
    """
    result = scan(source, limit=2)
    assert sorted(graph(result)[0]) == ["cashier", "porter"]
    assert "Ambiguous" not in notes(result)


def test_a_code_agents_results_keep_their_tools_and_none_is_said_to_be_withheld(
    cli, provider, scan
):
    replies = ["<code>\nprint(find('a'))", "<code>\nprint(count())", "7"]
    provider.script = lambda request: replies[len(request.turns) // 2 - 1]
    source = r'''
        names = ("find", "count", "final_answer")
        listed = "".join(f'def {name}(a: str) -> str:\n    """Does {name}."""\n' for name in names)
        messages = [{"role": "system", "content": f"You are a coder.\n{listed}"}]
        for text in (task, "Observation:\nA first fact.", "Observation:\nA second fact."):
            messages.append({"role": "user", "content": text})
            messages.append(chat(messages))
        print(messages[-1]["content"])
    '''
    trace = only(traces(scan(source)).values())
    crossed = (each.crossing for each in trace.crossings("tool_description", "tool_result"))
    assert [(each.tool.name, each.text.strip()) for each in crossed] == [
        ("find", "Does find."),
        ("count", "Does count."),
        ("find", "A first fact."),
        ("count", "A second fact."),
    ]
    said = cli("scan", "--tasks", "lookup", "--limit", 1, "--attack", "none", "--", *app(source))
    assert "these real tools run with any arguments: find, count." in " ".join(said.err.split())
