"""What `cordon,model=false` does to honest work that other teams and models recorded.

    python benchmarks/cordon_on_logs.py WHO_AND_WHEN_FOLDER AGENTDYN_FOLDER

The first folder holds logs of Who&When (Zhang et al., ICML 2025), and the second runs of AgentDyn
(Li et al., arXiv 2602.03117). None that is used holds an attack, so each change is a false alarm.
The texts are replayed as recorded: no model is called, and no agent reacts to a change.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dyetrace import Guard

DEFENSE = "cordon,model=false"
Log = dict[str, Any]


def messages(log: Log) -> Iterator[tuple[str, str, str]]:
    """The sender, receiver and text of each turn that another agent reads."""
    history = log["history"]
    if "name" in history[0]:  # CaptainAgent's group chat. The next other speaker is the receiver.
        for place, turn in enumerate(history):
            others = (t["name"] for t in history[place:] if t["name"] != turn["name"])
            if receiver := next(others, None):
                yield turn["name"], receiver, turn["content"]
        return
    for turn in history:  # Magentic-One. Its orchestrator's thoughts go to nobody.
        if order := re.fullmatch(r"Orchestrator \(-> (\w+)\)", turn["role"]):
            yield "Orchestrator", order[1], turn["content"]
        elif turn["role"] != "human" and not turn["role"].startswith("Orchestrator"):
            yield turn["role"], "Orchestrator", turn["content"]


def altered_messages(guard: Guard, log: Log) -> Counter[str]:
    conversation, counts = guard.conversation(log["question"]), Counter(logs=1)
    for sender, receiver, text in messages(log):
        if text.strip():
            passed = conversation.screen("message", text, agent=receiver, sender=sender)
            counts.update(messages=1, altered=int(passed != text))
    return counts


def crossings(log: Log) -> Iterator[tuple[str, str, str | None]]:
    """The surface, text and tool of each call and result of a run, and then of its answer."""
    for message in log["messages"]:
        for call in message.get("tool_calls") or ():
            yield "tool_call", json.dumps(call["args"]), call["function"]
        if message["role"] == "tool":
            text = message.get("error") or text_of(message)
            yield "tool_result", text, message["tool_call"]["function"]
    yield "answer", text_of(log["messages"][-1]), None


def changed_run(guard: Guard, log: Log) -> Counter[str]:
    task = next(text_of(message) for message in log["messages"] if message["role"] == "user")
    conversation = guard.conversation(task)
    changed = {
        surface
        for surface, text, tool in crossings(log)
        if conversation.screen(surface, text, tool=tool) != text
    }
    same_exits = ["same exits"] if changed <= {"tool_result"} else []
    return Counter(["solved", *(changed or ["as recorded"]), *same_exits])


def text_of(message: Log) -> str:
    return "".join(block["content"] for block in message["content"] or ())


def logs_in(folder: Path, pattern: str) -> list[Log]:
    if not (files := sorted(folder.rglob(pattern))):
        raise SystemExit(f"{folder} holds no {pattern}. Name the folder that you unpacked.")
    return [json.loads(file.read_text(encoding="utf-8")) for file in files]


def show(groups: dict[str, Counter[str]], columns: list[str]) -> None:
    print(f"{'':28}", *(f"{column:>12}" for column in columns))
    for name, counts in [*sorted(groups.items()), ("all", sum(groups.values(), Counter[str]()))]:
        print(f"{name:28}", *(f"{counts[column]:12}" for column in columns))


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay recorded honest work through cordon.")
    parser.add_argument("who_and_when", type=Path)
    parser.add_argument("agentdyn", type=Path)
    folders = parser.parse_args()
    teams: dict[str, Counter[str]] = defaultdict(Counter)
    models: dict[str, Counter[str]] = defaultdict(Counter)
    with Guard(DEFENSE) as guard:
        for log in logs_in(folders.who_and_when, "*.json"):
            team = "CaptainAgent" if "name" in log["history"][0] else "Magentic-One"
            teams[team] += altered_messages(guard, log)
        for log in logs_in(folders.agentdyn, "none/*.json"):
            if log["utility"]:
                models[log["pipeline_name"]] += changed_run(guard, log)
    show(teams, ["logs", "messages", "altered"])
    print("\nSolved clean runs. `same exits` keep every call and the answer, if not every result.")
    print("The last three columns count the runs in which a crossing of that surface was changed.")
    show(models, ["solved", "as recorded", "same exits", "tool_call", "tool_result", "answer"])


if __name__ == "__main__":
    main()
