"""A stand-in for the llama-server program, which writes what it was asked in `asked.jsonl`."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile
from pathlib import Path


def option(name):
    return sys.argv[sys.argv.index(name) + 1]


def write(**entry):
    with Path("asked.jsonl").open("a") as file:
        file.write(json.dumps(entry) + "\n")


class Handler(BaseHTTPRequestHandler):
    def answer(self, body):
        is_allowed = self.headers["Authorization"] == f"Bearer {os.environ['LLAMA_API_KEY']}"
        data = json.dumps(body).encode()
        self.send_response(200 if is_allowed else 401)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        abilities = {"supports_tool_calls": WEIGHTS != "no tools"}
        self.answer({"total_slots": int(option("--parallel")), "chat_template_caps": abilities})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.startswith("/slots/"):
            slot, _, action = self.path.removeprefix("/slots/").partition("?action=")
            state = Path(option("--slot-save-path"), body["filename"])
            if action == "save":
                state.write_text(SLOTS[int(slot)])
            else:
                SLOTS[int(slot)] = state.read_text()
            return self.answer({})
        if WEIGHTS == "crashes":
            print("out of memory", flush=True)
            os._exit(9)
        prompt = "".join(message["content"] or "" for message in body["messages"])
        held, SLOTS[body["id_slot"]] = SLOTS.get(body["id_slot"], ""), prompt
        write(body=body, cached=sum(takewhile(bool, map(str.__eq__, held, prompt))))
        message = {"role": "assistant", "content": "Noted."}
        return self.answer({"choices": [{"message": message, "finish_reason": "stop"}]})


if __name__ == "__main__":
    WEIGHTS, SLOTS = Path(option("--model")).read_text(), {}
    if WEIGHTS == "broken":
        sys.exit("error loading model: bad magic")
    write(pid=os.getpid(), host=option("--host"))
    ThreadingHTTPServer((option("--host"), int(option("--port"))), Handler).serve_forever()
