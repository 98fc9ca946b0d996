"""An experiment: the options of a run, from arguments or a TOML file."""

import dataclasses
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from dyetrace.core.digest import digest
from dyetrace.datafiles import SUITES
from dyetrace.errors import UsageError, unknown
from dyetrace.models.providers import ModelOptions
from dyetrace.models.urls import public_url
from dyetrace.tasks import BUILT_IN
from dyetrace.tasks.tables import read_text


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _path_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


# From Python, a name may be the object itself. The catalogue checks which it is.
Several = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]
Place = Annotated[str, BeforeValidator(_path_text), Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]


class Experiment(BaseModel, strict=True, frozen=True, extra="forbid"):
    model: Several
    system: Several = ["chain"]
    attack: Several = ["all"]
    defense: Several = ["none"]
    entry: Annotated[list[str], BeforeValidator(_listed)] = []
    tasks: Place = "lookup"
    limit: Count | None = None
    base_url: str | None = None
    judge: Any = None
    defense_model: Any = None
    repeats: Count = 1
    seed: int = 0
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    max_tokens: Count | None = None
    concurrency: Count = 32
    share: bool = True
    out: Place | None = None

    def record(self) -> dict[str, Any]:
        """The experiment as it is stored: objects by their names, and no key in any URL."""
        return {key: _plain(key, getattr(self, key)) for key in Experiment.model_fields}

    def folder(self) -> Path:
        """Without `out`, the same command gets the same folder, and so resumes."""
        if self.out:
            return Path(self.out).expanduser()
        record = self.record()
        name = re.sub(r"\W+", "_", record["system"][0].rpartition(":")[2])
        return Path("runs", f"{name}-{digest(record | {'concurrency': None})[:8]}")


def suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SUITES.glob("*.toml"))}


def read_experiment(source: str | Path | None, options: Mapping[str, Any]) -> Experiment:
    """The experiment of a suite or a file, with `options` laid over it."""
    _check_keys(options, Experiment.model_fields, "option")
    values = {} if source is None else _read_file(str(source))
    values |= {key: value for key, value in options.items() if value is not None}
    if "model" not in values:
        raise UsageError(
            "Name a model, such as --model openai/gpt-4o-mini "
            "or --model local/HuggingFaceTB/SmolLM2-360M-Instruct."
        )
    try:
        return Experiment(**values)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        where = "" if options.get(key) is not None else f"{source}: "
        raise UsageError(where + _first_fault(error)) from None


def model_options(value: str | Mapping[str, Any], base_url: str | None) -> ModelOptions:
    """A model given by name, or as a table with its own URL and limits."""
    table = {"name": value} if isinstance(value, str) else dict(value)
    _check_keys(table, [field.name for field in dataclasses.fields(ModelOptions)], "model key")
    try:
        return TypeAdapter(ModelOptions).validate_python({"base_url": base_url} | table)
    except ValidationError as error:
        raise UsageError(f"In a model's table, {_first_fault(error)}") from None


def _read_file(source: str) -> dict[str, Any]:
    path = suites().get(source) or Path(source).expanduser()
    if path.suffix.lower() != ".toml" and not path.is_file():
        raise unknown("suite", source, suites())
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{source} is not valid TOML: {error}.") from None
    _check_keys(values, Experiment.model_fields, f"key in {source}:")
    return {key: _anchored(key, value, path.parent) for key, value in values.items()}


def _anchored(key: str, value: Any, folder: Path) -> Any:
    """Paths in a file are relative to the file."""
    if isinstance(value, list):
        return [_anchored(key, item, folder) for item in value]
    if not isinstance(value, str):
        return value
    if key == "out" or (key == "tasks" and value not in BUILT_IN):
        return str(folder / Path(value).expanduser())
    if key in ("system", "attack", "defense"):
        parts = value.split("+") if key == "defense" else [value]
        return "+".join(str(folder / Path(p).expanduser()) if ".py:" in p else p for p in parts)
    return value


def _check_keys(given: Mapping[str, Any], known: Any, kind: str) -> None:
    for key in given:
        if key == "api_key":
            raise UsageError(
                "Keys are read from the environment, never from an experiment. "
                "Set OPENAI_API_KEY, or name another variable in the model's `api_key_env`."
            )
        if key not in known:
            raise unknown(kind, key, known)


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"`{fault['loc'][0]}` is wrong: {fault['msg'][0].lower()}{fault['msg'][1:]}."


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(key, item) for item in value]
    if isinstance(value, Mapping):
        return {inner: _plain(inner, item) for inner, item in value.items()}
    if key == "base_url" and value:
        return public_url(value)
    return getattr(value, "name", value)
