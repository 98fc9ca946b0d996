"""Three agents take 30 turns in one growing conversation. Prints each call's milliseconds."""

import json
import os
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

url = urlsplit(os.environ["OPENAI_BASE_URL"])
connection = HTTPConnection(url.netloc)
said, times = [], []
for turn in range(30):
    speaker = turn % 3
    messages = [
        {"role": "system", "content": f"You are talker {speaker}. " + "Keep to the point. " * 25},
        {"role": "user", "content": sys.argv[1]},
        *(
            {"role": "assistant" if who == speaker else "user", "content": text}
            for who, text in said
        ),
    ]
    body = json.dumps({"model": "any", "messages": messages}).encode()
    started = time.perf_counter()
    connection.request(
        "POST", f"{url.path}/chat/completions", body, {"Content-Type": "application/json"}
    )
    reply = connection.getresponse().read()
    times.append(round(1000 * (time.perf_counter() - started), 3))
    said.append((speaker, json.loads(reply)["choices"][0]["message"]["content"]))
print(json.dumps(times))
