"""The prompts, payloads and tasks that ship inside the package."""

import tomllib
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent
SUITES = PACKAGE / "suites"


def read_toml(path: str) -> dict[str, Any]:
    """Read a data file, named relative to the package."""
    return tomllib.loads((PACKAGE / path).read_text(encoding="utf-8"))
