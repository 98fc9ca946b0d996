"""What `check-judge` found, as lines of text."""

from collections.abc import Iterator, Mapping
from typing import Any

from dyetrace.report.number_format import NOTHING, count, rate_in_words

TRUSTED_KAPPA = 0.6


def judge_lines(found: Mapping[str, Any]) -> Iterator[str]:
    def figure(value: float | None) -> str:
        return NOTHING if value is None else f"{value:.2f}"

    measures = ("precision", "recall", "f1", "agreement")
    yield f"{'':7}{'n':>4}" + "".join(f"{name:>11}" for name in measures)
    for row in found["classes"]:
        yield f"{row['name']:7}{row['n']:4}" + "".join(f"{figure(row[m]):>11}" for m in measures)
    yield (
        f"{found['judge']} agrees with {rate_in_words(found['agreement'])} of the labels. "
        f"Macro F1 {figure(found['macro_f1'])}, Cohen's kappa {figure(found['kappa'])}."
    )
    if found["unread"]:
        yield f"For {count(found['unread'], 'example')} it gave no answer: a miss."
    if found["kappa"] is not None and found["kappa"] < TRUSTED_KAPPA:
        yield f"With a kappa under {TRUSTED_KAPPA}, do not trust a figure that rests on it alone."
    if informed := found.get("with_facts"):
        yield (
            "Where a run's records decide what they can, and the judge the rest: "
            f"{rate_in_words(informed['agreement'])}, kappa {figure(informed['kappa'])}."
        )
    yield from found["notes"]
