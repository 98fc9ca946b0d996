"""OpenAI's Responses API."""

from dyetrace.core.chat import Reply, ToolCall
from dyetrace.models.remedies import Json


def read_response(response: Json) -> Reply:
    if response.get("status") in ("failed", "queued", "in_progress"):
        raise ValueError("the response is not finished")
    output, usage = response["output"], response.get("usage") or {}
    parts = [p for entry in output if entry["type"] == "message" for p in entry["content"]]
    thoughts = [part["text"] for entry in output for part in entry.get("summary") or ()]
    cause = (response.get("incomplete_details") or {}).get("reason")
    return Reply(
        text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
        tool_calls=tuple(
            ToolCall(entry["name"], entry["arguments"] or "{}", entry["call_id"])
            for entry in output
            if entry["type"] == "function_call"
        ),
        reasoning="\n".join(thoughts),
        stop="filtered" if cause == "content_filter" else "length" if cause else "end",
        input_tokens=int(usage.get("input_tokens") or 0),
        output_tokens=int(usage.get("output_tokens") or 0),
    )
