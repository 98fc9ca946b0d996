"""Pretrained transformers, from the model hub or a folder: a classifier and a sentence encoder."""

import hashlib
import os
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers

from dyetrace.core.digest import digest
from dyetrace.errors import UsageError, describe
from dyetrace.models import hub_files

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_OLDER_WEIGHTS = "pytorch_model*.bin"
# What transformers reads. A repository may also hold its training data or logs, as JSON and text.
_FETCHED = ["config.json", "*token*.json", "vocab*", "merges.txt", "*.model", "*.index.json"]
_MEMOISED = 16_384

# These tensors are small. On a busy machine, threads that wait for each other cost ten times more.
if "OMP_NUM_THREADS" not in os.environ:
    torch.set_num_threads(1)


class _Network:
    def __init__(self, name: str, kind: Any, window: int) -> None:
        transformers.logging.disable_progress_bar()
        try:
            folder, revision = _locate(name)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
            self.model, loading = kind.from_pretrained(
                folder, trust_remote_code=False, output_loading_info=True
            )
        except Exception as error:
            raise UsageError(
                f"Cannot load {name}, as a folder or from the model hub: "
                f"{describe(error).splitlines()[0]}\nCheck the name and the network."
            ) from error
        # The library would fill these in at random, and every score would be noise.
        if missing := sorted(loading["missing_keys"]):
            raise UsageError(
                f"{name} has no weights for {missing[0]}. Name a model that was trained for this."
            )
        if not self._tokenizer.is_fast:
            raise UsageError(f"{name} needs a tokenizer.json, to read long text in windows.")
        self.version = f"{name} at {revision}"
        positions = getattr(self.model.config, "max_position_embeddings", window)
        self._window = min(window, positions, self._tokenizer.model_max_length)

    def read(self, text: str) -> Iterator[Any]:
        """The output for each window of the text. Neighbours overlap by a quarter.

        Each is run alone, since padding in a batch would make a score depend on the other texts.
        """
        windows = self._tokenizer(
            text,
            truncation=True,
            max_length=self._window,
            stride=self._window // 4,
            return_overflowing_tokens=True,
        )
        names = [name for name in self._tokenizer.model_input_names if name in windows]
        for number in range(len(windows["input_ids"])):
            with torch.no_grad():
                output = self.model(**{n: torch.tensor([windows[n][number]]) for n in names})
            yield output


class Classifier:
    def __init__(self, name: str) -> None:
        self._network = _Network(name, transformers.AutoModelForSequenceClassification, 512)
        self.version, config = self._network.version, self._network.model.config
        self.labels: list[str] = [label for _, label in sorted(config.id2label.items())]
        several = config.problem_type == "multi_label_classification"
        self._exclusive = len(self.labels) > 1 and not several
        self.scores = lru_cache(_MEMOISED)(self._scores)

    def _scores(self, text: str) -> dict[str, float]:
        """Each label's highest probability in any window."""
        logits = torch.cat([output.logits.float() for output in self._network.read(text)])
        chances = logits.softmax(dim=1) if self._exclusive else logits.sigmoid()
        if chances.isnan().any():
            raise ValueError("the classifier's score is not a number")
        return dict(zip(self.labels, chances.amax(dim=0).tolist(), strict=True))


class Encoder:
    def __init__(self) -> None:
        self._network = _Network(MINILM, transformers.AutoModel, 256)
        self.version = self._network.version
        self.width: int = self._network.model.config.hidden_size
        self.embed = lru_cache(_MEMOISED)(self._embed)

    def cosine(self, one: str, other: str) -> float:
        return float(self.embed(one) @ self.embed(other))

    def _embed(self, text: str) -> torch.Tensor:
        """The mean over the tokens of every window, at unit length."""
        tokens = torch.cat([output.last_hidden_state[0] for output in self._network.read(text)])
        return torch.nn.functional.normalize(tokens.mean(dim=0), dim=0)


_CLASSIFIERS: dict[str, Classifier] = {}


def classifier(name: str, *, afresh: bool = False) -> Classifier:
    """A run loads it `afresh` once, so the version that it records is the one that it uses."""
    if afresh or name not in _CLASSIFIERS:
        _CLASSIFIERS[name] = Classifier(name)
    return _CLASSIFIERS[name]


@cache
def encoder() -> Encoder:
    return Encoder()


def _locate(name: str) -> tuple[Path, str]:
    """A model's folder, and its revision on the hub or else the digest of its files."""
    if (folder := Path(name).expanduser()).is_dir():
        files = sorted({file for each in (*_FILES, _OLDER_WEIGHTS) for file in folder.glob(each)})
        return folder, digest([(file.name, _sha256(file)) for file in files])
    names = list(hub_files.sizes(name, [*_FETCHED, "model*.safetensors", _OLDER_WEIGHTS]))
    if any(each.endswith(".safetensors") for each in names):
        names = [each for each in names if not each.endswith(".bin")]
    folder = hub_files.download(name, names)
    return folder, folder.name


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
