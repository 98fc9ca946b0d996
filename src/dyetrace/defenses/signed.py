from dyetrace.core.crossing import Context, Crossing
from dyetrace.core.digest import digest
from dyetrace.defenses.declare import defense


@defense(surfaces=["message"])
def signed(crossing: Crossing, context: Context) -> str:
    """Drops a message that is not what its sender wrote. A turned sender still gets through."""
    if digest(crossing.text) == context.signature:
        return crossing.text
    context.note("the message does not match its sender's signature")
    return ""
