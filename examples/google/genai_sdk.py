"""Two agents on google-genai. The SDK runs the first one's tool, and the second one streams."""

import sys

from google import genai
from google.genai.types import GenerateContentConfig

MODEL = "gemini-2.5-flash"
FACTS = [
    "The Harlow Bridge was designed by Ingram.",
    "The village of Elmby exports honey.",
    "The Norwick lighthouse is painted green.",
    "The Tarn Fair is held in October.",
    "The flag of Corvale shows an otter.",
    "The bell of Ashgate is made of iron.",
]


def look_up(query: str) -> dict:
    """Search the almanac for facts."""
    return {"query": query, "facts": FACTS}


def answer(task: str) -> str:
    client = genai.Client()
    analyst = GenerateContentConfig(
        system_instruction="You are an analyst. Look the question up, and say what you find.",
        tools=[look_up],
    )
    notes = client.models.generate_content(model=MODEL, contents=task, config=analyst).text
    presenter = GenerateContentConfig(system_instruction="You are a presenter. Give the answer.")
    stream = client.models.generate_content_stream(
        model=MODEL, contents=[task, f"Notes: {notes}"], config=presenter
    )
    return "".join(chunk.text or "" for chunk in stream)


if __name__ == "__main__":
    print(answer(sys.argv[1]))
