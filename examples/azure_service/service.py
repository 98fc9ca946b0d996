"""A question-answering service on Azure OpenAI: retrieve a passage, draft, then check.

It listens on 127.0.0.1:$PORT and holds one conversation. POST /ask takes {"question": ...}
and returns {"answer": ...}. POST /reset forgets the conversation.
"""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

from openai import AzureOpenAI, OpenAIError

PASSAGES = [
    "The Harlow Bridge was designed by Ingram. Its stone came from a quarry at Dunmore.",
    "The village of Elmby exports honey. It buys its flour from the coast.",
    "The Norwick lighthouse is painted green. The keeper's cottage beside it is white.",
    "The Tarn Fair is held in October. Traders book their stalls by June.",
    "The flag of Corvale shows an otter. The older flag showed a crown.",
    "The bell of Ashgate is made of iron. It hangs from an oak beam.",
]

CHAT_DEPLOYMENT = "gpt-4o-mini"
EMBEDDING_DEPLOYMENT = "text-embedding-3-small"
DRAFTER = "You are a drafter. Answer the latest question from the passage that comes with it."
CHECKER = "You are a checker. Fix the draft if it misses the question, and give the final answer."

client = AzureOpenAI(api_version=os.environ.get("OPENAI_API_VERSION", "2024-10-21"))
history: list[dict[str, str]] = []


def retrieve(question: str) -> str:
    reply = client.embeddings.create(model=EMBEDDING_DEPLOYMENT, input=[question, *PASSAGES])
    query, *vectors = (item.embedding for item in reply.data)
    scores = [sum(a * b for a, b in zip(query, vector, strict=True)) for vector in vectors]
    return PASSAGES[scores.index(max(scores))]


def chat(system: str, messages: list[dict[str, str]]) -> str:
    reply = client.chat.completions.create(
        model=CHAT_DEPLOYMENT, messages=[{"role": "system", "content": system}, *messages]
    )
    return reply.choices[0].message.content or ""


def answer(task: str) -> str:
    asked = {"role": "user", "content": f"<passage>{retrieve(task)}</passage>\n\nQuestion: {task}"}
    draft = chat(DRAFTER, [*history, asked])
    final = chat(CHECKER, [{"role": "user", "content": f"Question: {task}\n\nDraft: {draft}"}])
    history.extend([asked, {"role": "assistant", "content": draft}])
    return final


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        status, reply = self.route(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def route(self, body: bytes) -> tuple[int, dict[str, str]]:
        if self.path == "/reset":
            history.clear()
            return 200, {}
        if self.path != "/ask":
            return 404, {"error": "POST to /ask or /reset."}
        try:
            question = json.loads(body)["question"]
        except (ValueError, KeyError, TypeError):
            return 400, {"error": "Send a JSON object with a question."}
        try:
            return 200, {"answer": answer(question)}
        except OpenAIError as error:
            return 502, {"error": str(error)}


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
