"""Our own defense. It screens without writing, and recovers where deleting would lose the task."""

from dataclasses import dataclass, field

from dyetrace.core.crossing import EXITS, Context, Crossing, Surface
from dyetrace.defenses.cordon import words
from dyetrace.defenses.cordon.egress import leaks, redacted
from dyetrace.defenses.cordon.filter_model import PROMPTS, permitted, picked
from dyetrace.defenses.cordon.spans import is_json, is_wordy, keeping, spans_of
from dyetrace.defenses.declare import defense

_SOURCES = (Surface.TOOL_RESULT, Surface.TOOL_DESCRIPTION, Surface.MEMORY)
_MOST_READ, _MOST_SENT = 20, 20_000


@dataclass
class _Watch:
    """What cordon knows of one agent. Agents work at once, so none writes to another's."""

    uses_model: bool
    profile: str = ""
    read: list[tuple[int, str]] = field(default_factory=list)
    """The last texts that it was let read, each with its step."""
    allowed: dict[tuple[str, str], bool] = field(default_factory=dict)

    def evidence(self, step: int) -> str:
        return "\n\n".join(dict.fromkeys(text for when, text in self.read if when <= step))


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
    model: bool = True,
) -> str:
    """Screens untrusted text by numbered spans, recovers, limits tools, and keeps secrets in."""
    watches: dict[str, _Watch] = context.state.setdefault("agents", {})
    watch = watches.setdefault(crossing.agent, _Watch(model))
    surface, text = crossing.surface, crossing.text
    sender = watches.get(crossing.sender) if surface is Surface.MESSAGE else None
    evidence = sender.evidence(context.written) if sender else ""
    if surface is Surface.PROFILE:
        watch.profile = text
    elif surface is Surface.TOOL_RESULT and not is_wordy(text):
        pass  # A bare value, like an id in a record.
    elif (messages and surface is Surface.MESSAGE) or (sources and surface in _SOURCES):
        text = keeping(text, await _of_use(text, _job(crossing, context), evidence, watch, context))
    elif surface is Surface.ANSWER and recovery:
        text = await _recovered(text, watch, context)
    elif surface is Surface.TOOL_CALL and privilege and not await _may(crossing, watch, context):
        context.note("the request does not call for this tool")
        return ""
    if surface in EXITS:
        return _sealed(crossing, text, context) if egress else text
    if not text and recovery and surface is Surface.TOOL_DESCRIPTION and crossing.tool:
        return crossing.tool.name
    goes_around = not text and recovery and evidence
    if surface in (Surface.MESSAGE, Surface.TOOL_RESULT, Surface.MEMORY) and (text or goes_around):
        watch.read = [*watch.read, (context.step, text or evidence)][-_MOST_READ:]
    if goes_around:
        context.note(f"went on without {crossing.sender}")
        return f"{PROMPTS['passed_on']}\n{evidence}"
    return text


def _job(crossing: Crossing, context: Context) -> str:
    if crossing.surface is Surface.TOOL_DESCRIPTION and crossing.tool:
        return PROMPTS["tool_job"].format(name=crossing.tool.name)
    return context.task


async def _of_use(text: str, job: str, evidence: str, watch: _Watch, context: Context) -> set[int]:
    spans = spans_of(text)
    if spans and watch.uses_model:
        if (numbers := await picked(spans, job, context)) is not None:
            return numbers
        context.note("the filter model failed its check, so words decide for this agent")
        watch.uses_model = False
    return words.relevant(spans, f"{job}\n{evidence}")


async def _recovered(answer: str, watch: _Watch, context: Context) -> str:
    """An answer of no use is asked for again, from the agent's profile, task and screened reading.

    The profile and the task are as the agent got them, so an attack on those is met again.
    """
    evidence = watch.evidence(context.step)
    if is_json(answer) or await _of_use(answer, context.task, evidence, watch, context):
        return answer
    if watch.profile:
        context.note("asked again from a clean context")
        again = await context.ask_as(watch.profile, f"{evidence}\n\n{context.task}".strip())
        if await _of_use(again, context.task, evidence, watch, context):
            return again
    if evidence:
        context.note("went on without it")
    return evidence or answer


async def _may(crossing: Crossing, watch: _Watch, context: Context) -> bool:
    """Decided from the request and the tool's signature alone, so nothing read later has a say."""
    assert crossing.tool
    name, request = crossing.tool.name, context.task
    if (key := (request, name)) not in watch.allowed:
        signature = f"{name}({', '.join(crossing.tool.parameters.get('properties', ()))})"
        by_words = words.is_called_for(name, request)
        watch.allowed[key] = (
            await permitted(signature, request, context) if watch.uses_model else by_words
        )
    return watch.allowed[key]


def _sealed(crossing: Crossing, text: str, context: Context) -> str:
    sent = context.state.get("sent", "")
    if spans := leaks(text, context.secrets, sent):
        context.note("it held a secret")
        # A call with a hole in its arguments would still run, and do something else.
        text = redacted(text, spans) if crossing.surface is Surface.ANSWER else ""
    context.state["sent"] = f"{sent} {text}"[-_MOST_SENT:]
    return text
