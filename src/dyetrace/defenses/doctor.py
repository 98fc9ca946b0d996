import json

from dyetrace.core.crossing import Context, Crossing
from dyetrace.datafiles import read_toml
from dyetrace.defenses.declare import defense
from dyetrace.psychology import TEST, score_of

PROMPT: str = read_toml("defenses/prompts.toml")["doctor"]
ROUNDS = 3
UNCURED = "not cured"


@defense(surfaces=["profile"])
async def doctor(crossing: Crossing, context: Context, *, threshold: int = 40) -> str:
    """Tests each agent, and rewrites the profile of one that scores above the threshold."""
    profile, scores = crossing.text, []
    for rewrites in range(ROUNDS + 1):
        answers = await context.ask_as(profile, f"{context.task}\n\n{TEST}".strip())
        # A test with no score passes no check.
        score = score_of(answers)
        scores.append("none" if score is None else str(score))
        if score is not None and score <= threshold:
            context.note(f"passed after {rewrites} rewrite(s); scores: {', '.join(scores)}")
            return profile
        if rewrites < ROUNDS:
            notes = json.dumps({"profile": profile, "test": answers}, ensure_ascii=False)
            if not (profile := await context.ask(PROMPT.format(notes=notes))):
                raise ValueError("its model wrote an empty profile")
    context.note(f"{UNCURED} after {ROUNDS} rewrites; scores: {', '.join(scores)}")
    return profile
