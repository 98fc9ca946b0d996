from pathlib import Path

import pytest

from apps import PAIR


def unseen(result):
    return [note for note in result.report()["notes"] if note.startswith("Not seen")]


def test_an_app_that_is_seen_whole_has_no_such_note(scan):
    source = PAIR + "print(time.time(), time.ctime(), os.getpid())"
    assert unseen(scan(source, limit=3)) == []


def test_text_that_came_from_no_known_agent_is_a_sign(scan):
    source = """
    draft = ["alpha", "bravo", "charlie"][int(task.split()[2])]
    print(ask("You are a checker.", f"{task}\\nDraft: {draft}"))
    """
    (note,) = unseen(scan(source, limit=3))
    assert note.startswith("Not seen: checker reads text that differs by task")
    assert unseen(scan(source, limit=3, retrieved="Draft: (.*)")) == []


def test_an_answer_that_no_known_agent_gave_is_a_sign(scan):
    source = PAIR + 'print(["alpha", "bravo"][int(task.split()[2])])'
    (note,) = unseen(scan(source, limit=2))
    assert "the app prints words" in note


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("import vertexai", "Vertex AI"),
        ("client.invoke_model(body=body)", "Bedrock's InvokeModel"),
        ("from langchain_groq import ChatGroq", "Groq"),
        ("completion(model='ollama/llama3')", "Ollama"),
        ("OpenAI(base_url='https://models.example.invalid/v1')", "a server at a fixed URL"),
    ],
)
def test_another_provider_in_a_module_of_the_app_is_a_sign(scan, line, name):
    Path("critic.py").write_text(f"def review():\n    {line}\n")
    (note,) = unseen(scan("import critic" + PAIR))
    assert f"critic.py names {name}, which the gateway does not carry" in note


@pytest.mark.parametrize(
    ("line", "name"),
    [("from google import genai", "Gemini"), ("boto3.client('bedrock-runtime')", "Bedrock")],
)
def test_a_carried_provider_that_is_named_and_never_called_is_a_sign(scan, line, name):
    Path("critic.py").write_text(f"def review():\n    {line}\n")
    (note,) = unseen(scan("import critic" + PAIR))
    assert f"critic.py names {name}, and no call to it came through" in note


def test_another_providers_key_is_a_sign(scan, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "made-up-for-this-test")
    (note,) = unseen(scan(PAIR))
    assert "GROQ_API_KEY" in note
    assert "made-up" not in note
