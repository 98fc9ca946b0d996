"""Digests that stay the same across processes, machines and releases."""

import dataclasses
import hashlib
import json
from typing import Any


def digest(*values: object) -> str:
    """A hex digest of JSON values and dataclasses."""
    text = json.dumps(values, sort_keys=True, separators=(",", ":"), default=_fields)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _fields(value: Any) -> dict[str, object]:
    # Fields at their default are left out, so that adding one does not orphan stored calls.
    return {
        field.name: item
        for field in dataclasses.fields(value)
        if field.compare and (item := getattr(value, field.name)) != field.default
    }
