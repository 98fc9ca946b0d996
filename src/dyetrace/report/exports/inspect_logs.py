"""A run as Inspect AI's logs: one for each row of the default report."""

import re
from pathlib import Path

from dyetrace.core.digest import digest
from dyetrace.errors import UsageError
from dyetrace.scoring.rates import DEFAULT_FIELDS, Results, group
from dyetrace.store.reader import Reader

LONGEST_NAME = 120


def write_logs(store: Reader, folder: Path) -> list[Path]:
    """Write the logs and return their paths. Only this run's earlier logs are replaced."""
    try:
        from inspect_ai.log import write_eval_log

        from dyetrace.report.exports.inspect_evals import eval_log
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Inspect's logs need the `inspect` extra ({error.name} is missing). "
            'In a clone of dyetrace, run: pip install ".[inspect]"'
        ) from error
    results = Results(store.episodes())
    if not results.episodes:
        raise UsageError(f"{store.folder} holds no finished episode, so there is no log to write.")
    run, paths = digest(str(store.folder.resolve()))[:16], []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for key, episodes in group(results.episodes, DEFAULT_FIELDS).items():
            name = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(part or "clean" for part in key))
            id = digest(run, key)[:16]
            path = folder / f"{name.strip('-')[:LONGEST_NAME]}_{id}.eval"
            # Inspect would take a relative path with a colon in it for a URL.
            write_eval_log(eval_log(store, results, episodes, run, id), path.resolve())
            paths.append(path)
    except OSError as error:
        raise UsageError(f"Cannot write logs to {folder}: {error.strerror or error}.") from error
    return paths
