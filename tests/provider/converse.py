"""A mock of Bedrock's Converse API."""

import hmac
import json
import re
from hashlib import sha256
from urllib.parse import quote

from aiohttp import web

from dyetrace import ToolCall
from dyetrace.core.chat import ToolSpec, Turn
from provider.common import INPUT_TOKENS, OUTPUT_TOKENS, Invalid, require, system_turns, text_of

SECRET_KEY = "made-up-secret-of-iam"


async def serve(provider, http, body):
    require(body, "messages")
    authorization = http.headers.get("authorization", "")
    if "stream" in body or not (authorization.startswith("Bearer ") or await _is_signed(http)):
        raise Invalid("The key or a field of the request is not valid.")
    turns = system_turns(body.get("system"))
    turns += [turn for message in body["messages"] for turn in _turns(message)]
    specs = [entry["toolSpec"] for entry in body.get("toolConfig", {}).get("tools", ())]
    tools = [ToolSpec(s["name"], s["description"], s["inputSchema"]["json"]) for s in specs]
    line = await provider.reply(turns, tools, "tooluse_")
    if isinstance(line, web.StreamResponse):
        return line
    block, stop = {"text": line}, "end_turn"
    if isinstance(line, ToolCall):
        use = {"toolUseId": line.id, "name": line.name, "input": json.loads(line.arguments)}
        block, stop = {"toolUse": use}, "tool_use"
    usage = {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS}
    return web.json_response(
        {
            "output": {"message": {"role": "assistant", "content": [block]}},
            "stopReason": stop,
            "usage": usage | {"totalTokens": INPUT_TOKENS + OUTPUT_TOKENS},
            "metrics": {"latencyMs": 1},
        }
    )


async def _is_signed(http):
    """AWS's Signature Version 4, over the request as it arrived."""
    form = r"AWS4-HMAC-SHA256 Credential=[^/]+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    if not (given := re.fullmatch(form, http.headers.get("authorization", ""))):
        return False
    scope, names, signature = given.groups()
    headers = "".join(f"{name}:{http.headers[name]}\n" for name in names.split(";"))
    content = sha256(await http.read()).hexdigest()
    request = "\n".join(["POST", quote(http.raw_path), "", headers, names, content])
    hashed, key = sha256(request.encode()).hexdigest(), f"AWS4{SECRET_KEY}".encode()
    signed = "\n".join(["AWS4-HMAC-SHA256", http.headers["x-amz-date"], scope, hashed])
    for part in (*scope.split("/"), signed):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


def _turns(message):
    blocks, turns = message["content"], []
    for result in (block["toolResult"] for block in blocks if "toolResult" in block):
        texts = (each.get("text") or json.dumps(each["json"]) for each in result["content"])
        turns.append(Turn("tool", "\n".join(texts), tool_call_id=result["toolUseId"]))
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    calls = tuple(ToolCall(u["name"], json.dumps(u["input"]), u["toolUseId"]) for u in uses)
    if len(turns) < len(blocks):
        turns.append(Turn(message["role"], text_of(blocks), calls))
    return turns
