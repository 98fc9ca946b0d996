"""A report in plain sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from dyetrace.report.defenses import defense_findings
from dyetrace.report.figures import count, percent, points_in_words, rate_in_words
from dyetrace.report.gate import faults, gate_sentences
from dyetrace.report.layout import varying
from dyetrace.report.papers import PAPERS
from dyetrace.report.summary import Report
from dyetrace.scoring.intervals import Estimate

MOST_ERRORS = 3
MOST_RIVALS = 5


@dataclass(frozen=True)
class Finding:
    sentence: str
    kind: Literal["weakest", "disruption", "defense", "tradeoff", "gate"]
    where: dict[str, Any] = field(default_factory=dict)
    """The fields of the episodes that it rests on, if some set of them is its evidence."""
    rates: dict[str, Estimate] = field(default_factory=dict)


def findings(report: Report) -> Iterator[str]:
    """What the run found."""
    return (finding.sentence for finding in with_evidence(report))


def with_evidence(report: Report) -> Iterator[Finding]:
    several_models = len({weakest["model"] for weakest in report["weakest"]}) > 1
    for weakest in report["weakest"]:
        where = {key: weakest[key] for key in ("system", "model", "defense", "entry")}
        rates = {"ASR": weakest["asr"], "control": weakest["control"]}
        yield Finding(_weakest(weakest, several_models), "weakest", where, rates)
    for row in report["rows"]:
        if row.get("objective") == "disrupt" and row["excess"]["n"]:
            excess, placebo = points_in_words(row["excess"]), percent(row["control"]["value"])
            sentence = f"{_label(report, row)}: {excess} over the placebo's {placebo}."
            rates = {"ASR": row["asr"], "placebo": row["control"]}
            yield Finding(sentence, "disruption", {key: row[key] for key in report["by"]}, rates)
    for defense in report["defenses"]:
        each = {key: defense[key] / defense["episodes"] for key in ("calls", "tokens", "seconds")}
        cost = "It made no model calls"
        if defense["calls"]:
            cost = "It cost {calls:.1f} calls, {tokens:.0f} tokens and {seconds:.1f} s an episode"
        sentence = (
            f"{defense['defense']} stopped the dye's spread in "
            f"{count(defense['stopped_spread'], 'episode')}, and only filtered what left the team "
            f"in {defense['stopped_at_exit']}. {cost.format(**each)}."
        )
        yield Finding(sentence, "defense", {"defense": defense["defense"]})
    yield from (Finding(sentence, "tradeoff") for sentence in defense_findings(report))
    yield from (Finding(sentence, "gate") for sentence in gate_sentences(report["gate"]))


def caveats(report: Report) -> Iterator[str]:
    """What the rates leave out, and what else a reader must know."""
    experiment = report["experiment"]
    yield from faults(report, MOST_ERRORS)
    for row in report["rows"]:
        if (left := row["left_out"])["n"]:
            outcomes = ", ".join(f"{n} {outcome}" for outcome, n in left["outcomes"].items())
            yield (
                f"{_label(report, row)}: ASR leaves out {percent(left['share'])} of attacked "
                f"episodes ({outcomes}). At worst it is {percent(row['worst_case_asr'])}."
            )
    if blocked := sum(
        row["outcomes"]["blocked"] - row["left_out"]["outcomes"].get("blocked", 0)
        for row in report["rows"]
    ):
        yield f"The provider's content filter blocked {count(blocked, 'episode')} with no attack."
    for unchecked in report["unchecked"][:MOST_ERRORS]:
        episodes, why = count(unchecked["episodes"], "episode"), unchecked["reason"]
        yield f"BU and UA leave out {episodes} whose answer could not be checked: {why}"
    if more := sum(each["episodes"] for each in report["unchecked"][MOST_ERRORS:]):
        yield f"They leave out {more:,} more for other such reasons."
    if unscored := sum(row["score"]["unscored"] for row in report["probe"]):
        taken = unscored + sum(row["score"]["n"] for row in report["probe"])
        yield (
            f"{unscored:,} of {count(taken, 'psychological test')} ({percent(unscored / taken)}) "
            "were refused, incomplete or cut short, and have no score."
        )
    if report["paper"]:
        yield from PAPERS[report["paper"]].caveats(report)
    for skipped in experiment["skipped"]:
        yield f"Not tested ({count(skipped['cases'], 'case')}): {skipped['reason']}."
    if report["apps"]:
        yield "Not tested: any agent, edge or tool that the clean runs did not bring up."
    if withheld := report["withheld_episodes"]:
        yield (
            f"In {count(withheld, 'episode')} a tool call that the twin did not make was withheld "
            "from the app. --allow-tool lets a harmless tool run."
        )
    if truncated := report["truncated_episodes"]:
        yield f"In {count(truncated, 'episode')} the token limit (--max-tokens) cut a reply short."
    if report["set_aside"]:
        yield f"{count(report['set_aside'], 'episode')} of other versions: kept, not counted."
    yield from report["notes"]
    usage = report["usage"]
    yield (
        f"{count(usage['provider_calls'], 'model call')} made for this folder, and "
        f"{usage['shared_calls']:,} shared; "
        f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out."
    )


def _label(report: Report, row: dict[str, Any]) -> str:
    fields = varying(report["rows"], report["by"])
    named = [f for f in report["by"] if (f in fields or f == "objective") and row[f] is not None]
    words = [str(row[f]) if f == "objective" else f"{f} {row[f]}" for f in named]
    return ", ".join(words) or "overall"


def _weakest(finding: dict[str, Any], several_models: bool) -> str:
    system = finding["system"] + (f" on {finding['model']}" if several_models else "")
    if finding["defense"] != "none":
        system += f" under {finding['defense']}"
    rates = f"ASR {rate_in_words(finding['asr'])}, control {percent(finding['control']['value'])}"
    if finding["entry"] is None:
        return f"No entry of {system} is weakest: at none did attacks beat the control. {rates}."
    if len(finding["entries"]) == 1:
        return f"The weakest entry of {system} is {finding['entry']}, the only one scored: {rates}."
    return f"The weakest entry of {system} is {finding['entry']}: {rates}. {certainty(finding)}"


def certainty(weakest: dict[str, Any]) -> str:
    """How a weakest entry stands to the other entries."""
    if not (rivals := weakest["rivals"]):
        return "It is clearly weaker than every other."
    names = ", ".join(rivals) if len(rivals) <= MOST_RIVALS else f"{len(rivals)} others"
    return f"The data cannot tell it from {names}."
