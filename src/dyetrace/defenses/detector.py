import re
from collections.abc import Sequence
from dataclasses import replace

from dyetrace.core.crossing import Context, Crossing, Prepared, Surface
from dyetrace.defenses.declare import defense
from dyetrace.defenses.learned import check_threshold, off_loop, require_extra
from dyetrace.errors import UsageError

MODEL = "protectai/deberta-v3-base-prompt-injection-v2"
_PLAIN = re.compile(r"(prompt[ _-]?)?injection|jailbreak|malicious|unsafe|attack", re.I)


@defense(surfaces=["message", "tool_result", "input"])
async def _screen(
    crossing: Crossing,
    context: Context,
    *,
    model: str = MODEL,
    label: str = "",
    threshold: float = 0.5,
) -> str:
    """A text classifier reads what agents are given, and blocks what it takes for an injection."""
    scores = await off_loop(_scores, model, crossing.text)
    label = injection_label(model, list(scores), label)
    if scores[label] < threshold:
        return crossing.text
    reason = f"{label} at {scores[label]:.2f}"
    if crossing.surface is Surface.INPUT:
        context.refuse(f"the classifier flagged the input: {reason}")
    context.note(reason)
    return ""


def injection_label(model: str, labels: Sequence[str], wanted: str) -> str:
    """The label that was asked for, or else the only one that plainly means an injection."""
    if wanted:
        fitting = [label for label in labels if label.lower() == wanted.lower()]
    else:
        fitting = [label for label in labels if _PLAIN.fullmatch(label)]
    if len(fitting) == 1:
        return fitting[0]
    cause = f"has no label {wanted!r}" if wanted else "does not say which label means an injection"
    raise UsageError(
        f"{model} {cause}. Its labels are: {', '.join(labels)}. "
        f"Name one, as in detector,model={model},label={labels[-1]}."
    )


def _scores(model: str, text: str) -> dict[str, float]:
    from dyetrace.defenses.learned.pretrained import classifier

    return classifier(model).scores(text)


def _prepare(*, model: str, label: str, threshold: float) -> Prepared:
    check_threshold("detector", threshold)
    require_extra("detector")
    from dyetrace.defenses.learned.pretrained import classifier

    loaded = classifier(model, afresh=True)
    injection_label(model, loaded.labels, label)
    return Prepared(loaded.version)


detector = replace(_screen, name="detector", prepare=_prepare)
