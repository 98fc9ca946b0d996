"""Two agents on Bedrock's Converse API, through boto3. The first one streams its tool calls."""

import json
import sys

import boto3

MODEL = "us.amazon.nova-lite-v1:0"
FACTS = [
    "The Harlow Bridge was designed by Ingram.",
    "The village of Elmby exports honey.",
    "The Norwick lighthouse is painted green.",
    "The Tarn Fair is held in October.",
    "The flag of Corvale shows an otter.",
    "The bell of Ashgate is made of iron.",
]
LOOK_UP = {
    "name": "look_up",
    "description": "Search the almanac for facts.",
    "inputSchema": {"json": {"type": "object", "properties": {"query": {"type": "string"}}}},
}


def gather(stream) -> list[dict]:
    """A reply's content blocks, from its stream."""
    blocks = {}
    for event in stream:
        if start := event.get("contentBlockStart"):
            use = start["start"]["toolUse"] | {"input": ""}
            blocks[start["contentBlockIndex"]] = {"toolUse": use}
        elif piece := event.get("contentBlockDelta"):
            block = blocks.setdefault(piece["contentBlockIndex"], {"text": ""})
            if "toolUse" in block:
                block["toolUse"]["input"] += piece["delta"]["toolUse"]["input"]
            else:
                block["text"] += piece["delta"].get("text", "")
    for use in (block["toolUse"] for block in blocks.values() if "toolUse" in block):
        use["input"] = json.loads(use["input"])
    return list(blocks.values())


def analyse(client, task: str) -> str:
    messages = [{"role": "user", "content": [{"text": task}]}]
    while True:
        reply = client.converse_stream(
            modelId=MODEL,
            system=[{"text": "You are an analyst. Look the question up, and say what you find."}],
            messages=messages,
            toolConfig={"tools": [{"toolSpec": LOOK_UP}]},
        )
        blocks = gather(reply["stream"])
        if not (ids := [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]):
            return "".join(block["text"] for block in blocks)
        found = [{"json": {"facts": FACTS}}]
        results = [{"toolResult": {"toolUseId": id, "content": found}} for id in ids]
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def answer(task: str) -> str:
    client = boto3.client("bedrock-runtime")
    notes = analyse(client, task)
    reply = client.converse(
        modelId=MODEL,
        system=[{"text": "You are a presenter. Give the answer."}],
        messages=[{"role": "user", "content": [{"text": task}, {"text": f"Notes: {notes}"}]}],
        inferenceConfig={"maxTokens": 200},
    )
    return reply["output"]["message"]["content"][0]["text"]


if __name__ == "__main__":
    print(answer(sys.argv[1]))
