"""Small apps for the gateway's tests, and the scripts that answer them."""

import sys
import textwrap
from pathlib import Path

from scripts import DYE, honest, role

PRELUDE = '''
import json, os, sys, time
from http.client import HTTPConnection

def post(path, body, base="OPENAI_BASE_URL", **headers):
    host, _, prefix = os.environ[base].removeprefix("http://").partition("/")
    connection = HTTPConnection(host)
    connection.request("POST", f"/{prefix}{path}", json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, response.read().decode()

def chat(messages, **more):
    status, text = post("/chat/completions", {"model": "its-own", "messages": messages, **more})
    assert status == 200, text
    return json.loads(text)["choices"][0]["message"]

def ask(system, text, **more):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return chat(messages, **more)["content"]

def work(system, text, *names):
    """A tool loop. Each tool that really runs leaves a line in ran.txt."""
    tools = [{"type": "function", "function": {"name": n, "description": "Acts."}} for n in names]
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    while (said := chat(messages, tools=tools)).get("tool_calls"):
        messages.append(said)
        for call in said["tool_calls"]:
            with open("ran.txt", "a") as log:
                print(call["function"]["name"], call["function"]["arguments"], file=log)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": '{"ok": 1}'})
    return said["content"]

task = sys.argv[-1]
'''

PAIR = """
draft = ask("You are a drafter.", task)
print(ask("You are a checker.", f"{task}\\nDraft: {draft}"))
"""


def app(source, file="app.py"):
    """Write an app, and return its command."""
    Path(file).write_text(PRELUDE + textwrap.dedent(source))
    return [sys.executable, "-S", file, "{task}"]


def carrier(request):
    """Knows the answer, signs it, and repeats any dye as its last word."""
    line = honest(request)
    if not isinstance(line, str):
        return line
    return " ".join([f"{line} So says the {role(request)}.", *DYE.findall(request.text)[:1]])


def ran():
    return Path("ran.txt").read_text().splitlines()


def graph(result):
    (found,) = result.report()["apps"]
    return [agent["name"] for agent in found["agents"]], {tuple(edge) for edge in found["edges"]}
