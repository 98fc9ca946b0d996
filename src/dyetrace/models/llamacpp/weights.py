"""A model's weights as one GGUF file: the user's own, or converted once to 4 bits."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from dyetrace.core.digest import digest
from dyetrace.errors import UsageError, describe
from dyetrace.models import hub_files
from dyetrace.models.cache_folders import cached, make_once, stamp
from dyetrace.models.llamacpp import engine
from dyetrace.models.llamacpp.install import HERE, environment, step

# Of the 4-bit forms, this is the one that llama.cpp repacks for both x86's and Arm's vector units.
QUANTISATION = "Q4_0"
_PATTERNS = ["*.json", "*.jinja", "merges.txt", "tokenizer.model", "model*.safetensors"]


@dataclass(frozen=True)
class Weights:
    file: Path
    version: str
    template: Path | None = None
    """A chat template to use in place of the one in the file."""


def prepare(name: str, console: Console) -> Weights:
    """Get the weights of a GGUF file, a folder of safetensors, or a model on the hub."""
    path = Path(name).expanduser()
    if path.suffix.lower() == ".gguf":
        if not path.is_file():
            raise UsageError(f"llamacpp/{name}: there is no file {path}.")
        _announce(name, engine.still_needs(["llama-server"]), console)
        return Weights(path, stamp([path]))
    files = sorted(file for pattern in _PATTERNS for file in path.glob(pattern))
    key = stamp(files) if path.is_dir() else name.replace("/", "--")
    folder = cached(f"gguf/{key}-{QUANTISATION}")
    if folder.is_dir():
        _announce(name, engine.still_needs(["llama-server"]), console)

    def fill(target: Path) -> None:
        sizes = {f.name: f.stat().st_size for f in files} if path.is_dir() else _hub_sizes(name)
        if "config.json" not in sizes or not any(n.endswith(".safetensors") for n in sizes):
            raise UsageError(f"llamacpp/{name} needs config.json and model.safetensors.")
        size = sum(sizes.values()) / 1e9
        needs = engine.still_needs(["llama-server", "llama-quantize"])
        needs += [] if path.is_dir() else [f"the weights: {size:.1f} GB to download"]
        needs += [
            "a converter, which is removed afterwards: PyTorch, up to 3 GB to download",
            f"{1.3 * size:.1f} GB of disk to convert them, of which {0.3 * size:.1f} GB stay",
        ]
        _announce(name, needs, console)
        source = path if path.is_dir() else _download(name, sizes)
        _convert(source, target / "model.gguf", console)
        kind = json.loads((source / "config.json").read_bytes()).get("model_type")
        card = {"revision": key if path.is_dir() else source.name, "model_type": kind}
        (target / "card.json").write_text(json.dumps(card))

    card = json.loads((make_once(folder, fill) / "card.json").read_bytes())
    version = f"{card['revision']} {QUANTISATION}"
    if card["model_type"] != "granite":
        return Weights(folder / "model.gguf", version)
    template = HERE / "granite.jinja"
    return Weights(folder / "model.gguf", f"{version} {digest(template.read_text())[:8]}", template)


def _announce(name: str, needs: list[str], console: Console) -> None:
    if needs:
        lines = [f"llamacpp/{name} needs these, once, in {cached('')}:", *needs]
        console.print("\n  - ".join(lines), markup=False, highlight=False)


def _hub_sizes(name: str) -> dict[str, int]:
    try:
        return hub_files.sizes(name, _PATTERNS)
    except Exception as error:
        raise _not_given(name, error) from error


def _download(name: str, files: Iterable[str]) -> Path:
    try:
        return hub_files.download(name, files)
    except Exception as error:
        raise _not_given(name, error) from error


def _not_given(name: str, error: Exception) -> UsageError:
    return UsageError(
        f"llamacpp/{name} is not a folder or a .gguf file, and the model hub did not give it: "
        f"{describe(error).splitlines()[0]}\n"
        "Check the name (such as llamacpp/ibm-granite/granite-3.3-2b-instruct) and the network."
    )


def _convert(source: Path, target: Path, console: Console) -> None:
    with TemporaryDirectory(dir=target.parent) as work:
        script = engine.source(console) / "convert_hf_to_gguf.py"
        python, whole = environment(Path(work), "converter", console) / "python", f"{work}/whole"
        step("Converting the weights", [python, script, source, "--outfile", whole], console)
        quantize = engine.program("llama-quantize", console)
        step("Reducing them to 4 bits", [quantize, whole, target, QUANTISATION], console)
