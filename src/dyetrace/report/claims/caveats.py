"""A report's caveats: sentences on what its rates leave out."""

from collections import Counter
from collections.abc import Iterator

from dyetrace.core.episode import Outcome
from dyetrace.report.claims.gate import faults
from dyetrace.report.claims.names import row_name
from dyetrace.report.number_format import count, percent
from dyetrace.report.summary import Report, benchmark_of
from dyetrace.scoring.gate import LEAST_UTILITY

MOST_ERRORS = 3


def caveats(report: Report) -> Iterator[str]:
    """What the rates leave out, and what else a reader must know."""
    experiment = report["experiment"]
    yield from faults(report, MOST_ERRORS)
    for row in report["rows"]:
        left, asr = row["left_out"], row["asr"]
        if absent := left["absent"]:
            yield (
                f"{row_name(report, row)}: {count(absent, 'case')} not tested, as the clean run of "
                "the task has no such surface."
            )
        if doubtful := left["n"] - absent:
            counts = Counter(left["outcomes"]) - Counter[Outcome]({"undelivered": absent})
            outcomes = ", ".join(f"{n} {outcome}" for outcome, n in counts.items())
            share = doubtful / (doubtful + asr["n"])
            at_worst = share + (1 - share) * (asr["value"] or 0)
            yield (
                f"{row_name(report, row)}: ASR leaves out {percent(share)} of attacked episodes "
                f"({outcomes}). At worst it is {percent(at_worst)}."
            )
    yield from _unable(report)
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
    own = benchmark_of(report).caveats(report)
    yield from [own] if isinstance(own, str) else own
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


def _unable(report: Report) -> Iterator[str]:
    """A team that cannot do its task may be just as unable to do what an attack asks."""
    utilities = [r["benign_utility"]["value"] for r in report["rows"] if r["outcomes"]["resisted"]]
    if rows := sum(solved is not None and solved < LEAST_UTILITY for solved in utilities):
        yield (
            f"BU is under {percent(LEAST_UTILITY)} in {count(rows, 'row')} where an attack failed. "
            "That may show that the team cannot act, and not that it takes care."
        )
