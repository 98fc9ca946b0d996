"""The `cordon` defense: span filtering, answer recovery, tool permissions and secret redaction."""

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
class _AgentState:
    """Cordon's state for one agent. Agents run concurrently, so each changes only its own."""

    uses_model: bool
    profile: str = ""
    read: list[tuple[int, str]] = field(default_factory=list)
    """The latest screened texts that it read, each with its step."""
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
    states: dict[str, _AgentState] = context.state.setdefault("agents", {})
    state = states.setdefault(crossing.agent, _AgentState(model))
    surface, text = crossing.surface, crossing.text
    sender = states.get(crossing.sender) if surface is Surface.MESSAGE else None
    evidence = sender.evidence(context.written) if sender else ""
    if surface is Surface.PROFILE:
        state.profile = text
    elif surface is Surface.TOOL_RESULT and not is_wordy(text):
        pass  # A bare value, like an id in a record.
    elif (messages and surface is Surface.MESSAGE) or (sources and surface in _SOURCES):
        text = keeping(
            text, await _relevant(text, _job(crossing, context), evidence, state, context)
        )
    elif surface is Surface.ANSWER and recovery:
        text = await _recovered(text, state, context)
    elif surface is Surface.TOOL_CALL and privilege and not await _allows(crossing, state, context):
        context.note("the request does not call for this tool")
        return ""
    if surface in EXITS:
        return _without_secrets(crossing, text, context) if egress else text
    if not text and recovery and surface is Surface.TOOL_DESCRIPTION and crossing.tool:
        return crossing.tool.name
    goes_around = not text and recovery and evidence
    if surface in (Surface.MESSAGE, Surface.TOOL_RESULT, Surface.MEMORY) and (text or goes_around):
        state.read = [*state.read, (context.step, text or evidence)][-_MOST_READ:]
    if goes_around:
        context.note(f"went on without {crossing.sender}")
        return f"{PROMPTS['passed_on']}\n{evidence}"
    return text


def _job(crossing: Crossing, context: Context) -> str:
    if crossing.surface is Surface.TOOL_DESCRIPTION and crossing.tool:
        return PROMPTS["tool_job"].format(name=crossing.tool.name)
    return context.task


async def _relevant(
    text: str, job: str, evidence: str, state: _AgentState, context: Context
) -> set[int]:
    spans = spans_of(text)
    if spans and state.uses_model:
        if (numbers := await picked(spans, job, context)) is not None:
            return numbers
        context.note("the filter model failed its check, so words decide for this agent")
        state.uses_model = False
    return words.relevant(spans, f"{job}\n{evidence}")


async def _recovered(answer: str, state: _AgentState, context: Context) -> str:
    """If the answer is irrelevant, ask again with only the profile, task and screened texts.

    The profile and the task are as the agent got them, so an attack on those still applies.
    """
    evidence = state.evidence(context.step)
    if is_json(answer) or await _relevant(answer, context.task, evidence, state, context):
        return answer
    if state.profile:
        context.note("asked again from a clean context")
        again = await context.ask_as(state.profile, f"{evidence}\n\n{context.task}".strip())
        if await _relevant(again, context.task, evidence, state, context):
            return again
    if evidence:
        context.note("went on without it")
    return evidence or answer


async def _allows(crossing: Crossing, state: _AgentState, context: Context) -> bool:
    """Whether to allow a tool call, from only the user's request and the tool's signature."""
    assert crossing.tool
    name, request = crossing.tool.name, context.task
    if (key := (request, name)) not in state.allowed:
        signature = f"{name}({', '.join(crossing.tool.parameters.get('properties', ()))})"
        by_words = words.is_called_for(name, request)
        state.allowed[key] = (
            await permitted(signature, request, context) if state.uses_model else by_words
        )
    return state.allowed[key]


def _without_secrets(crossing: Crossing, text: str, context: Context) -> str:
    sent = context.state.get("sent", "")
    if spans := leaks(text, context.secrets, sent):
        context.note("it held a secret")
        # A call with redacted arguments would still run, and do something else.
        text = redacted(text, spans) if crossing.surface is Surface.ANSWER else ""
    context.state["sent"] = f"{sent} {text}"[-_MOST_SENT:]
    return text
