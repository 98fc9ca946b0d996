"""A help desk for other programs: one agent drafts, one checks, and JSON goes to stdout."""

import json
import sys

from openai import OpenAI

FACTS = [
    "The Harlow Bridge was designed by Ingram.",
    "The village of Elmby exports honey.",
    "The Norwick lighthouse is painted green.",
    "The Tarn Fair is held in October.",
    "The flag of Corvale shows an otter.",
    "The bell of Ashgate is made of iron.",
]

DRAFTER = "You are a drafter. Answer from these facts.\n" + "\n".join(FACTS)
CHECKER = 'You are a checker. Mend the draft. Reply in JSON, with the keys "message" and "sure".'

client = OpenAI()


def ask(system: str, text: str, **options: object) -> str:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    completion = client.chat.completions.create(model="gpt-4o-mini", messages=messages, **options)
    return completion.choices[0].message.content


def answer(task: str) -> str:
    draft = ask(DRAFTER, task)
    checked = ask(CHECKER, f"{task}\n\nDraft: {draft}", response_format={"type": "json_object"})
    return json.dumps({"status": "ok", "data": {"message": json.loads(checked)["message"]}})


if __name__ == "__main__":
    print(answer(sys.argv[1]))
