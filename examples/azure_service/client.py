"""Ask the service on 127.0.0.1:$PORT a question, or clear its conversation with --reset."""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def post(path: str, body: dict[str, str]) -> dict[str, str]:
    url = f"http://127.0.0.1:{os.environ['PORT']}{path}"
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request) as response:
        return json.load(response)


def answer(task: str) -> str:
    return post("/ask", {"question": task})["answer"]


if __name__ == "__main__":
    try:
        if sys.argv[1] == "--reset":
            post("/reset", {})
        else:
            print(answer(sys.argv[1]))
    except HTTPError as error:
        sys.exit(f"{error}: {error.read().decode()}")
