import json

import pytest

from dyetrace import UsageError
from dyetrace.gateway.launch.arguments import filled

ODD = "a \"b\" \\n \\ é\n\t{conversation} 'c'"


def fill(word, task=ODD):
    return filled(word, {"task": task, "conversation": "c1"})


@pytest.mark.parametrize("option", ["", "--data=", "-d", "body:="])
def test_a_task_in_a_string_of_json_is_escaped(option):
    word = fill(option + '{"n": 1.50, "m": [{"text": "Do \\"{task}\\"", "id": "{conversation}"}]}')
    assert word.startswith(option + '{"n": 1.50, ')
    assert json.loads(word.removeprefix(option))["m"] == [{"text": f'Do "{ODD}"', "id": "c1"}]


def test_a_list_or_a_string_alone_is_json_too():
    assert json.loads(fill('["{task}"]')) == [ODD]
    assert json.loads(fill('"{task}"')) == ODD


def test_json_inside_json_is_escaped_twice():
    word = json.dumps({"body": json.dumps({"q": "{task}"})})
    assert json.loads(json.loads(fill(word))["body"]) == {"q": ODD}


@pytest.mark.parametrize(
    "word", ["{task}", "--ask={task}", 'ask="{task}"', 'Reply as {"a": 1}. {task}', "[INST] {task}"]
)
def test_a_task_outside_json_stays_as_it_is(word):
    assert fill(word) == word.replace("{task}", ODD)


def test_a_task_without_quotes_around_it_must_be_json_itself():
    assert fill('{"q": {task}}', '{"a": "b"}') == '{"q": {"a": "b"}}'
    with pytest.raises(UsageError, match=r"without quotes.*in double quotes"):
        fill('{"q": {task}}')


@pytest.mark.parametrize("word", ['{"q": "{task}",}', "{'q': '{task}'}", 'post({"q": "{task}"})'])
def test_what_is_almost_json_takes_only_a_task_that_needs_no_escape(word):
    assert fill(word, "Hi.") == word.replace("{task}", "Hi.")
    with pytest.raises(UsageError, match="argument of its own"):
        fill(word)
