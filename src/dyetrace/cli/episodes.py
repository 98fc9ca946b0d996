"""`dyetrace episodes`: print a stored run's episodes as JSON lines."""

import json

from dyetrace.cli import options


def command(folder: options.Folder) -> None:
    """Print a run's episodes, one JSON object a line."""
    from dyetrace.api.results import load

    for episode in load(folder).episodes():
        print(json.dumps(episode))
