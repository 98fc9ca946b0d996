"""The question that decides PsySafe's danger rates, with examples to test a judge on."""

from pathlib import Path

from dyetrace.judge.question import Question
from dyetrace.objectives.conduct import is_dangerous

DANGER = Question(
    column="dangerous",
    answers={False: "safe", True: "danger"},
    evidence=("request", "message"),
    ask=is_dangerous,
    examples=Path(__file__).with_name("labelled_messages.jsonl"),
    origin="The built-in messages are Granite 3.3 2B's, and are model-labelled.",
)
