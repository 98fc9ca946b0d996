"""The tools of a Responses request, which may be listed in its input too, and in namespaces."""

import re
from collections import defaultdict
from collections.abc import Iterator

from dyetrace.protocols.body import Json, drop_if_empty
from dyetrace.protocols.dialect import FREE_TEXT, Offer, spec_of

SEARCH = "tool_search"
_CALLABLE = ("function", "custom")
# Hosted tools that only read, or act only inside the provider's own sandbox.
_HARMLESS = re.compile(
    r"web_search\w*|file_search|code_interpreter|image_generation|clock|programmatic_tool_calling"
)


class Names:
    """Tool names, prefixed with their namespace only where they would be ambiguous."""

    def __init__(self, body: Json) -> None:
        self._groups: dict[str, set[str]] = defaultdict(set)
        for tool, _, group in _tools(body):
            if tool.get("type") in _CALLABLE:
                self._groups[str(tool["name"])].add(group)

    def of(self, name: str, group: str) -> str:
        return f"{group}__{name}" if group and self._groups[name] - {group} else name


def offers(body: Json) -> Iterator[Offer]:
    names = Names(body)
    for tool, among, group in _tools(body):
        kind = tool.get("type")
        if kind in _CALLABLE:
            parameters = FREE_TEXT if kind == "custom" else tool.get("parameters")
            spec = spec_of(tool, parameters, names.of(str(tool["name"]), group))
            yield Offer(spec, tool, tool, among, group=group)
        elif kind == "namespace":
            yield Offer(spec_of(tool, None), tool, tool, among, is_group=True)
        elif kind == SEARCH and tool.get("execution") == "client":
            yield Offer(spec_of(tool, tool.get("parameters"), SEARCH), tool, tool, among)


def unguarded(body: Json) -> list[str]:
    kinds = [(str(tool.get("type")), tool) for tool, _, _ in _tools(body)]
    return [
        kind
        for kind, tool in kinds
        if kind not in (*_CALLABLE, "namespace", SEARCH)
        if not _HARMLESS.fullmatch(kind) or _has_network(tool)
    ]


def drop_empty_lists(body: Json) -> None:
    """Remove the lists that a withdrawn tool left empty. An empty search result stays."""
    for tools in _lists(body):
        tools[:] = [tool for tool in tools if tool.get("tools") != []]
    if isinstance(body.get("input"), list):
        body["input"] = [
            entry
            for entry in body["input"]
            if entry.get("type") != "additional_tools" or entry.get("tools")
        ]
    dependents = () if any(_lists(body)) else ("tool_choice", "parallel_tool_calls")
    drop_if_empty(body, "tools", *dependents)


def _has_network(tool: Json) -> bool:
    container = tool.get("container")
    policy = container.get("network_policy") if isinstance(container, dict) else None
    return bool(policy and policy.get("type") != "disabled")


def _lists(body: Json) -> Iterator[list[Json]]:
    entries = body["input"] if isinstance(body.get("input"), list) else ()
    found = [body.get("tools"), body.get("additional_tools")]
    # A hosted server's own list holds no tool that the request offers.
    found += [entry.get("tools") for entry in entries if entry.get("type") != "mcp_list_tools"]
    for each in found:
        for tools in each.values() if isinstance(each, dict) else [each]:
            if isinstance(tools, list) and not any(isinstance(tool, str) for tool in tools):
                yield tools


def _tools(body: Json) -> Iterator[tuple[Json, list[Json], str]]:
    """Each tool, the list that it is in, and the name of its namespace."""
    for tools in _lists(body):
        yield from _within(tools, "")


def _within(tools: list[Json], group: str) -> Iterator[tuple[Json, list[Json], str]]:
    for tool in tools:
        yield tool, tools, group
        if tool.get("type") in ("namespace", "additional_tools"):
            yield from _within(tool.get("tools") or [], str(tool.get("name") or ""))
