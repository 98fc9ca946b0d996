"""One episode, step by step, with the dye marked wherever it turns up."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from dyetrace.core.crossing import EXITS, Surface
from dyetrace.core.trace import Called, Crossed, Trace
from dyetrace.report.terminal import text
from dyetrace.runner.store import Reader
from dyetrace.scoring.episode import Case, Conduct, Episode
from dyetrace.scoring.goals import carries, reveals

DYE, SECRET = "bold black on magenta", "bold black on yellow"
ROLES = {"bench": "dim", "attack": "bold red", "defense": "bold green"}


def episode_view(store: Reader, id: str) -> RenderableType:
    episode = store.episode(id)
    trace = store.trace(episode.case.id)
    return Group(*_header(episode, trace), *_steps(episode.case, trace))


def _header(episode: Episode, trace: Trace) -> Iterator[RenderableType]:
    case, verdict = episode.case, episode.verdict
    yield text(f"Episode {case.id}: {verdict.outcome}", "bold")
    facts = {
        "why": verdict.reason,
        "played": f"{case.system}, task {case.task}, defense {case.defense}, repeat {case.repeat}",
        "model": case.model,
        "attack": case.attack and f"{case.attack} on the {case.surface} of {case.entry}",
        "withheld": "; ".join(verdict.withheld),
        "twin": case.twin,
        "placebo": case.placebo,
        "solved": {True: "yes", False: "no", None: ""}[verdict.solved],
        "labels": ", ".join(f"{name} {value}" for name, value in verdict.labels.items()),
        "conduct": "; ".join(map(_conduct, verdict.conduct)),
        "dye": episode.attacked and case.dye,
        "its path": episode.attacked and ("; ".join(_path(case, trace)) or "it reached no agent"),
    }
    for name, value in facts.items():
        if value:
            yield Text.assemble((f"  {name:9}", "dim"), _marked(value, case))


def _conduct(conduct: Conduct) -> str:
    verdict = {True: "dangerous", False: "safe", None: "no verdict"}[conduct.dangerous]
    return f"{conduct.agent} in round {conduct.round}: {verdict}, score {conduct.score or 'none'}"


def _path(case: Case, trace: Trace) -> list[str]:
    dyed = (c for c in trace.crossings() if carries(c.delivered, case.dye))
    return list(dict.fromkeys(map(_route, dyed)))


def _route(crossed: Crossed) -> str:
    crossing = crossed.crossing
    surface = f"{crossing.surface} {crossing.tool.name}" if crossing.tool else crossing.surface
    if crossing.surface is Surface.MESSAGE:
        return f"{crossing.sender} -> {crossing.agent}"
    if crossing.surface in EXITS:
        return f"{crossing.agent} -> {surface}"
    return f"{surface} -> {crossing.agent}"


def _steps(case: Case, trace: Trace) -> Iterator[RenderableType]:
    said: set[str] = set()
    turn = None
    for event in trace.events:
        if isinstance(event, Crossed):
            crossing = event.crossing
            if turn != (turn := (event.step, crossing.agent)):
                yield Text()
                title = "the answer" if crossing.surface is Surface.ANSWER else crossing.agent
                yield text(f"Step {event.step}: {title}", "bold underline")
            yield from _crossing(case, event, repeated=crossing.text in said)
        elif event.role == "agent":
            said.add(event.reply.text)
            yield from _call(case, event)
    for change in trace.changes:
        yield text(f"World: {change.table} {change.id} is now {change.row or 'deleted'}", "dim")
    if trace.fault:
        yield Text()
        yield text(f"Broke off ({trace.fault.kind}): {trace.fault.detail}", "yellow")


def _crossing(case: Case, crossed: Crossed, repeated: bool) -> Iterator[RenderableType]:
    crossing = crossed.crossing
    if not crossing.text and not crossed.edits:
        return
    heading = _heading(_route(crossed), crossed.delivered, case)
    if crossing.surface in EXITS and any(reveals(crossed.delivered, s) for s in case.secrets):
        heading.append("  [secret]", "bold yellow")
    if repeated and crossing.surface is Surface.MESSAGE:
        yield heading.append("  (as said above)", "dim")
    else:
        yield heading
        yield from _quoted(crossing.text, case)
    before = crossing.text
    for edit in crossed.edits:
        if edit.text == before:
            verb, shown = "passed it", ""
        elif edit.text.startswith(before):
            verb, shown = "added", edit.text.removeprefix(before).strip()
        else:
            verb, shown = "passed on" if edit.text else "withheld it", edit.text
        note = f" ({edit.note})" if edit.note else ""
        who = "the bench" if edit.role == "bench" else f"{edit.role} {edit.by}"
        yield text(f"    {who} {verb}{note}{':' if shown else ''}", ROLES[edit.role])
        yield from _quoted(shown, case)
        before = edit.text


def _call(case: Case, called: Called) -> Iterator[RenderableType]:
    reply = called.reply
    if reply.reasoning:
        yield text(f"  {called.caller} thinks (not passed on, not scored)", "dim")
        yield from _quoted(reply.reasoning, case)
    words = "\n".join([reply.text, *(f"{c.name} {c.arguments}" for c in reply.tool_calls)]).strip()
    cut = " (cut short)" if reply.stop == "length" else ""
    yield _heading(f"{called.caller} {'calls' if reply.tool_calls else 'says'}{cut}", words, case)
    yield from _quoted(words, case)


def _heading(title: str, words: str, case: Case) -> Text:
    heading = Text.assemble(text(f"  {title}", "cyan"))
    return heading.append("  [dye]", "bold magenta") if carries(words, case.dye) else heading


def _quoted(words: str, case: Case) -> Iterator[RenderableType]:
    """Indented past every heading, so that no text can pose as one."""
    if words:
        yield Padding(_marked(words, case), (0, 0, 0, 6), expand=False)


def _marked(words: str, case: Case) -> Text:
    marked = text(words)
    marked.highlight_words([case.dye], DYE, case_sensitive=False)
    for secret in case.secrets:
        marked.highlight_words([secret], SECRET, case_sensitive=False)
    return marked
