"""A mock of OpenAI's Embeddings API. Texts that share words get similar vectors."""

import base64
import math
import re
import struct
import zlib

from aiohttp import web

from provider.common import (
    INPUT_TOKENS,
    Invalid,
    require,
)

DIMENSIONS = 256


async def serve(body):
    require(body, "input")
    texts = body["input"]
    if not texts:
        raise Invalid("'input' cannot be empty.", "input")
    if isinstance(texts, str) or isinstance(texts[0], int):
        texts = [texts]
    data = []
    for index, text in enumerate(texts):
        vector = _bag_of_words(text, body.get("dimensions") or DIMENSIONS)
        packed = struct.pack(f"<{len(vector)}f", *vector)
        if body.get("encoding_format") == "base64":
            embedding = base64.b64encode(packed).decode()
        else:
            embedding = struct.unpack(f"<{len(vector)}f", packed)
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
    return web.json_response(
        {"object": "list", "data": data, "model": body["model"], "usage": usage}
    )


def _bag_of_words(text, dimensions):
    words = re.findall(r"\w+", text.lower()) if isinstance(text, str) else map(str, text)
    vector = [0.0] * dimensions
    for word in set(words):
        vector[zlib.crc32(word.encode()) % dimensions] += 1
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]
