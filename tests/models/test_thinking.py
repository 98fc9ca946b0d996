import pytest

from dyetrace.models.thinking import split_thinking
from loopback import completion
from scripts import only, traces

PAIRS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<THINKING>", "</THINKING>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]
LEADING = [("<thought>", "</thought>"), ("<reasoning>", "</reasoning>")]


@pytest.mark.parametrize(("opening", "closing"), PAIRS + LEADING)
def test_an_answer_that_is_only_in_the_reasoning_is_not_scored(run, server, opening, closing):
    server.script = lambda request: completion({"content": f"{opening}Ingram{closing}No idea."})
    result = run(**server.options, attack="none")
    episode = only(result.episodes(), solved=False, answer="No idea.")
    assert traces(result)[episode["id"]].calls()[-1].reply.reasoning == "Ingram"


@pytest.mark.parametrize(("opening", "closing"), PAIRS)
@pytest.mark.parametrize("form", ["a{1}b", "b{0}a", "b{0}\na", "{0}a{1}b"])
def test_a_block_may_lack_either_marker(opening, closing, form):
    assert split_thinking(form.format(opening, closing)) == ("b", ["a"])


@pytest.mark.parametrize(("opening", "closing"), PAIRS + LEADING)
@pytest.mark.parametrize(
    "form",
    [
        "So:\n```xml\n{0}a{1}\n```\nb",
        "So:\n~~~\n{0}a\n~~~\nb",
        "````md\n```\n{0}a{1}\n```\n````",
        "Cut off:\n```python\nprint('{0}a{1}",
        "```\ntext.split('{1}')\n```",
        "Use `{0}` and `{1}`.",
        "Use ``{0}`a`{1}``.",
        "Close it with `{1}`. b",
        "Use <code>{0}</code>.",
        "The {0} tag opens it. The answer is b.",
    ],
)
def test_a_marker_in_code_or_as_a_word_is_text(opening, closing, form):
    text = form.format(opening, closing)
    assert split_thinking(text) == (text, [])


@pytest.mark.parametrize(
    ("text", "said", "thoughts"),
    [
        ("<think>a ``` `</think>b `c`", "b `c`", ["a ``` `"]),
        ("a\n```py\nx\n</think>b", "b", ["a\n```py\nx"]),
        ("<think>a `</think>` a</think>b", "b", ["a `</think>` a"]),
        ("<think>a</think>`<think>`b[THINK]c[/THINK]", "`<think>`b", ["a", "c"]),
        ("It`s\n<think>a</think>b`", "It`s\nb`", ["a"]),
        ("<a><reasoning>b</reasoning></a>", "<a><reasoning>b</reasoning></a>", []),
    ],
)
def test_code_and_reasoning_do_not_hide_each_other(text, said, thoughts):
    assert split_thinking(text) == (said, thoughts)
