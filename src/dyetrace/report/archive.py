"""What a page or a shared report reads of a run, beyond what every report does."""

import json
from typing import Any

from dyetrace.runner.store import Reader


class Archive(Reader):
    def experiments(self) -> dict[int, dict[str, Any]]:
        """The options of each command that was run here, by its number."""
        rows = self._db.execute("SELECT id, options FROM experiments")
        return {number: json.loads(options) for number, options in rows}

    def origins(self) -> dict[str, int]:
        """The number of the command that played each episode, by the episode's id."""
        return dict(self._db.execute("SELECT id, experiment FROM episodes"))

    def model_notes(self) -> list[str]:
        """Of all notes, those that cannot quote a task or a prompt."""
        query = "SELECT text FROM notes WHERE model != '' ORDER BY text"
        return [text for (text,) in self._db.execute(query)]
