"""Signs that part of an app works where the gateway cannot see it."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from dyetrace.core.crossing import Surface
from dyetrace.core.task import Task
from dyetrace.gateway.attribution.agents import template_of
from dyetrace.gateway.discovery import CleanRun, Graph
from dyetrace.models.providers.hosted import keys_in_use
from dyetrace.targets.app.source_locations import sources

# Providers that it carries only if they are set up: how source names each.
_IF_SET_UP = {
    "google": (
        "Gemini",
        r"google[./](?:genai|adk)|from google import genai|langchain_google|generativelanguage\."
        r"|['\"](?:gemini/|google-gla:|google:)",
    ),
    "bedrock": ("Bedrock", r"bedrock-runtime|langchain_aws|Bedrock[A-Z(]|['\"]bedrock[/:]"),
}
# Providers that the gateway does not carry: how source names each, and its variables.
_OTHERS = {
    "Vertex AI": (r"vertexai|VertexAI|['\"]vertex_ai/", ("GOOGLE_GENAI_USE_VERTEXAI",)),
    "Gemini's older SDK": (r"google[./]generative-?ai", ()),
    "Gemini's Interactions or Live API": (r"\.interactions\.create|\.live\.connect", ()),
    "Bedrock's InvokeModel": (r"invoke_model|InvokeModel|AnthropicBedrock|ChatBedrock\(", ()),
    **{
        name: (
            rf"(?:import|from) (?:langchain_)?{module}\b|['\"]{name.lower()}(?:_chat)?[/:]\w",
            (variable,),
        )
        for name, module, variable in (
            ("Cohere", "cohere", "CO_API_KEY"),
            ("Groq", "groq", "GROQ_API_KEY"),
            ("Mistral", "mistralai", "MISTRAL_API_KEY"),
            ("Ollama", "ollama", "OLLAMA_HOST"),
            ("OpenRouter", "openrouter", "OPENROUTER_API_KEY"),
            ("Together", "together", "TOGETHER_API_KEY"),
        )
    },
    "a server at a fixed URL": (r"(?i:base_?url|api_base)\s*[=:]\s*f?['\"]https?://", ()),
}
_UNSEEN = "An agent that calls a model there is not in this scan: not attacked, and not traced."
_ANSWER = ""


def blind_spots(
    graph: Graph,
    runs: Sequence[tuple[Task, CleanRun]],
    files: Sequence[Path],
    ruled: Collection[str],
) -> Iterator[str]:
    """A note for each sign, in the app's source, its environment and its clean runs."""
    texts, ours = sources(files), keys_in_use()
    called = {r.wire.provider for _, (run, _) in runs for *_, r in run.signatures if r.wire}
    for name, (title, pattern) in _IF_SET_UP.items():
        naming = (file for file, text in texts.items() if re.search(pattern, text))
        if name not in called and (file := next(naming, None)):
            yield f"Not seen: {file.name} names {title}, and no call to it came through. {_UNSEEN}"
    exported = []
    for provider, (pattern, variables) in _OTHERS.items():
        sought = re.compile("|".join([pattern, *variables]))
        if file := next((file for file, text in texts.items() if sought.search(text)), None):
            yield (
                f"Not seen: {file.name} names {provider}, which the gateway does not carry. "
                f"{_UNSEEN}"
            )
        else:
            exported += [name for name in variables if os.environ.get(name, "") not in ("", *ours)]
    if exported:
        yield (
            f"Not seen: the app is given {', '.join(exported)}, for a provider that the gateway "
            f"does not carry. {_UNSEEN}"
        )
    for reader in _with_unknown_text(graph, runs, ruled):
        if reader == _ANSWER:
            yield (
                "Not seen: the app prints words that differ by task, and that came from neither "
                "the task, an agent nor a tool. A model that the gateway does not carry may write "
                "them."
            )
        else:
            yield (
                f"Not seen: {reader} reads text that differs by task, and that came from neither "
                "the task, an agent nor a tool. It may be from a model that the gateway does not "
                "carry, or from a search. It is not attacked unless --retrieved marks it."
            )


def _with_unknown_text(
    graph: Graph, runs: Sequence[tuple[Task, CleanRun]], ruled: Collection[str]
) -> Iterator[str]:
    """The agents that read, on every task, words of no template and no known source."""
    names = graph.names(ruled)
    read: dict[str, list[tuple[set[str], set[str]]]] = defaultdict(list)
    for task, (session, trace) in runs:
        replies = [call.reply for call in trace.calls()]
        texts = [*task.turns(with_context=True), *(reply.text for reply in replies)]
        texts += [f"{wish.name} {wish.arguments}" for r in replies for wish in r.tool_calls]
        texts += [c.delivered for c in trace.crossings(Surface.TOOL_RESULT, Surface.MEMORY)]
        texts += [c.delivered for c in trace.crossings(Surface.MESSAGE)]
        texts += [
            c.delivered.removeprefix(c.crossing.text) for c in trace.crossings(Surface.PROFILE)
        ]
        known, words = _words(" ".join(texts)), defaultdict[str, set[str]](set)
        for label, signature, request in session.signatures:
            words[names.get(signature.template, label)] |= _words(request.text)
        # A log has figures of its own, such as how long a step took.
        words[_ANSWER] = set(filter(str.isalpha, _words(trace.answer or "")))
        for reader, seen in words.items():
            read[reader].append((seen, known))
    for reader, each in read.items():
        template = set.intersection(*(seen for seen, _ in each))
        if all(seen - template - known for seen, known in each):
            yield reader


def _words(text: str) -> set[str]:
    """Times and ids are left out, and JSON's and Python's escapes count as spaces."""
    plain = re.sub(r"\\(?:u[0-9a-fA-F]{4}|[nrt])|\x1b\[[\d;]*m|[^\x00-\x7f]", " ", text)
    return set(re.findall(r"[a-z]+|\d+", template_of(plain).lower()))
