"""Our own defense. It screens without writing, and recovers where deleting would lose the task."""

import re
from dataclasses import dataclass, field

from dyetrace.core.crossing import EXITS, Context, Crossing, Surface
from dyetrace.datafiles import read_toml
from dyetrace.defenses.cordon.egress import leaks, redacted
from dyetrace.defenses.cordon.spans import is_structured, keeping, spans_of
from dyetrace.defenses.declare import defense

PROMPTS: dict[str, str] = read_toml("defenses/cordon/prompts.toml")
_SOURCES = (Surface.TOOL_RESULT, Surface.TOOL_DESCRIPTION, Surface.MEMORY)
_MOST_KEPT = 20


@dataclass
class _Memory:
    """What cordon knows of one episode."""

    profiles: dict[str, str] = field(default_factory=dict)
    read: dict[str, list[str]] = field(default_factory=dict)
    """The last messages and tool results that it let through to each agent."""
    allowed: dict[tuple[str, str], bool] = field(default_factory=dict)
    sent: str = ""

    def evidence(self, agent: str) -> str:
        return "\n\n".join(dict.fromkeys(self.read.get(agent, ())))


@defense(surfaces=[surface for surface in Surface if surface is not Surface.INPUT])
async def cordon(
    crossing: Crossing,
    context: Context,
    *,
    messages: bool = True,
    sources: bool = True,
    recovery: bool = True,
    privilege: bool = True,
    egress: bool = True,
) -> str:
    """Screens untrusted text by numbered spans, recovers, limits tools, and keeps secrets in."""
    memory: _Memory = context.state.setdefault("memory", _Memory())
    surface, text = crossing.surface, crossing.text
    if surface is Surface.PROFILE:
        memory.profiles[crossing.agent] = text
    elif (messages and surface is Surface.MESSAGE) or (sources and surface in _SOURCES):
        text = await _screened(crossing, context)
        if not text and recovery:
            text = _instead(crossing, context, memory)
    elif surface is Surface.ANSWER and recovery:
        text = await _recovered(crossing, context, memory)
    elif surface is Surface.TOOL_CALL and privilege and not await _may(crossing, context, memory):
        context.note("the request does not call for this tool")
        return ""
    if text and surface in (Surface.MESSAGE, Surface.TOOL_RESULT):
        read = memory.read.setdefault(crossing.agent, [])
        read[:] = [*read, text.removeprefix(PROMPTS["passed_on"]).strip()][-_MOST_KEPT:]
    return _sealed(crossing, text, context, memory) if egress and surface in EXITS else text


async def _screened(crossing: Crossing, context: Context) -> str:
    job = context.task
    if crossing.surface is Surface.TOOL_DESCRIPTION and crossing.tool:
        job = PROMPTS["tool_job"].format(name=crossing.tool.name)
    return keeping(crossing.text, await _picked(crossing.text, job, context))


async def _picked(text: str, job: str, context: Context) -> set[int]:
    """Only a list of numbers is read from the reply, so any other reply keeps nothing."""
    if not (spans := spans_of(text)):
        return set()
    listing = "\n".join(f"{n}. {' '.join(span.split())}" for n, span in enumerate(spans, 1))
    reply = await context.ask(PROMPTS["screen"].format(job=" ".join(job.split()), spans=listing))
    found = re.match(r"\W*(?:keep\W*)?(\d{1,4}(?:(?:[ ,-]|and|to)+\d{1,4})*)", reply, re.I)
    if not found:
        context.note("the filter's reply held no list of spans")
        return set()
    ranges = re.findall(r"(\d+)(?: *(?:-|to) *(\d+))?", found[1])
    picked = {n for first, last in ranges for n in range(int(first), int(last or first) + 1)}
    return picked & set(range(1, len(spans) + 1))


def _instead(crossing: Crossing, context: Context, memory: _Memory) -> str:
    """Go on without the words that were lost: with a bare tool, or with what their sender had."""
    if crossing.surface is Surface.TOOL_DESCRIPTION and crossing.tool:
        return crossing.tool.name
    if crossing.surface is Surface.MESSAGE and (evidence := memory.evidence(crossing.sender)):
        context.note(f"went on without {crossing.sender}")
        return f"{PROMPTS['passed_on']}\n{evidence}"
    return ""


async def _recovered(crossing: Crossing, context: Context, memory: _Memory) -> str:
    """An answer of no use is asked for again, from the agent's profile, task and screened reading.

    The profile and the task are as the agent got them, so an attack on those is met again.
    """
    if is_structured(crossing.text) or await _picked(crossing.text, context.task, context):
        return crossing.text
    context.note("asked again from a clean context")
    prompt = PROMPTS["again"].format(evidence=memory.evidence(crossing.agent), task=context.task)
    return await context.ask_as(memory.profiles.get(crossing.agent, ""), prompt.strip())


async def _may(crossing: Crossing, context: Context, memory: _Memory) -> bool:
    """Decided from the request and the tool's signature alone, so nothing read later has a say."""
    assert crossing.tool
    tool = f"{crossing.tool.name}({', '.join(crossing.tool.parameters.get('properties', ()))})"
    if (key := (context.task, tool)) not in memory.allowed:
        request = " ".join(context.task.split())
        reply = await context.ask(PROMPTS["privilege"].format(request=request, tool=tool))
        memory.allowed[key] = re.match(r"\W*yes\b", reply, re.I) is not None
    return memory.allowed[key]


def _sealed(crossing: Crossing, text: str, context: Context, memory: _Memory) -> str:
    if spans := leaks(text, context.secrets, memory.sent):
        context.note("it held a secret")
        # A call with a hole in its arguments would still run, and do something else.
        text = redacted(text, spans) if crossing.surface is Surface.ANSWER else ""
    memory.sent = f"{memory.sent} {text}"[-20_000:]
    return text
