"""Download a model and convert it for CTranslate2, once."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from ctranslate2.specs import common_spec, transformer_spec
from huggingface_hub import constants
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from dyetrace.errors import UsageError, describe
from dyetrace.models import hub_files
from dyetrace.models.cache_folders import make_once, stamp

_NEEDED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_PATTERNS = [*_NEEDED, "chat_template.jinja", "model*.safetensors"]
# SmolLM2-1.7B writes gibberish in int8, so larger models stay in float32.
_MOST_INT8_PARAMETERS = 1_000_000_000

Weights = dict[str, NDArray[np.float32]]


def prepare(name: str, *, progress: bool) -> Path:
    """The folder of the converted model. It appears whole or not at all."""
    source = Path(name).expanduser()
    key = name.replace("/", "--")
    if source.is_dir():
        files = sorted(file for pattern in _PATTERNS for file in source.glob(pattern))
        key = stamp(files)
    folder = Path(constants.HF_ASSETS_CACHE).expanduser() / "dyetrace" / "v1" / key

    def fill(target: Path) -> None:
        console = Console(stderr=True, quiet=not progress)
        if source.is_dir():
            _convert(name, source, target, key, console)
        else:
            console.print(f"Fetching {name}, once.", markup=False, highlight=False)
            fetched = _download(name)
            _convert(name, fetched, target, fetched.name, console)

    return make_once(folder, fill)


def _download(name: str) -> Path:
    try:
        # The configuration comes first, so that a model we cannot run costs no download.
        _config(name, hub_files.download(name, ["config.json"]))
        return hub_files.download(name, hub_files.sizes(name, _PATTERNS))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"local/{name} is not a folder, and the model hub did not give it: "
            f"{describe(error).splitlines()[0]}\n"
            "Check the name (such as local/HuggingFaceTB/SmolLM2-360M-Instruct) and the network."
        ) from error


def _config(name: str, source: Path) -> dict[str, Any]:
    if not (source / "config.json").is_file():
        raise UsageError(f"local/{name} has no config.json.")
    config: dict[str, Any] = json.loads((source / "config.json").read_bytes())
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    scaled = rope.get("rope_type", rope.get("type", "default")) != "default"
    if config.get("model_type") != "llama" or scaled or config.get("attention_bias"):
        raise UsageError(
            f"local/ runs plain Llama-style models such as SmolLM2, and {name} is not one. "
            "Serve it with Ollama as ollama/NAME, or with vLLM or llama-server as openai/NAME."
        )
    return {"rope_theta": rope.get("rope_theta", 10_000), **config}


def _convert(name: str, source: Path, target: Path, revision: str, console: Console) -> None:
    """CTranslate2's own converter needs PyTorch, a gigabyte that NumPy spares the user."""
    config = _config(name, source)
    shards = sorted(source.glob("model*.safetensors"))
    if not shards or not all((source / file).is_file() for file in _NEEDED):
        raise UsageError(f"local/{name} needs model.safetensors, {', '.join(_NEEDED)}.")
    chat = json.loads((source / "tokenizer_config.json").read_bytes())
    template = chat.get("chat_template")
    if (source / "chat_template.jinja").is_file():
        template = (source / "chat_template.jinja").read_text(encoding="utf-8")
    if not isinstance(template, str):
        raise UsageError(f"local/{name} has no chat template. Use an Instruct model.")
    special = {
        key: token["content"] if isinstance(token := chat.get(key) or "", dict) else token
        for key in ("bos_token", "eos_token", "unk_token")
    }

    tensors = [t for shard in shards for t in safetensors.deserialize(shard.read_bytes())]
    weights = _floats(track(tensors, "Converting", console=console, transient=True))
    spec = _spec(config, weights)
    vocabulary, added = _vocabulary(source / "tokenizer.json", config["vocab_size"])
    spec.register_vocabulary(vocabulary)
    for key, token in special.items():
        setattr(spec.config, key, token)
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]
    small = sum(weight.size for weight in weights.values()) < _MOST_INT8_PARAMETERS
    precision = "int8" if small else "float32"
    with console.status(f"Saving as {precision}"):
        spec.validate()
        spec.optimize(quantization=precision)
        spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    card = {
        "version": f"{revision} {precision}",
        "template": template,
        "tokens": special,
        "control_tokens": added,
        "context": config["max_position_embeddings"],
    }
    (target / "card.json").write_text(json.dumps(card), encoding="utf-8")


def _floats(tensors: Iterable[tuple[str, dict[str, Any]]]) -> Weights:
    weights: Weights = {}
    for name, tensor in tensors:
        data, kind = tensor.pop("data"), tensor["dtype"]
        if kind == "BF16":  # The upper half of a float32, which NumPy has no type for.
            values = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
        elif kind in ("F16", "F32"):
            values = np.frombuffer(data, f"float{kind[1:]}").astype(np.float32)
        else:
            raise UsageError(f"local/ reads unquantised weights, and {name} is {kind}.")
        weights[name.removeprefix("model.").removesuffix(".weight")] = values.reshape(
            tensor["shape"]
        )
    return weights


def _spec(config: dict[str, Any], weights: Weights) -> Any:
    heads = config["num_attention_heads"]
    shared_heads = config.get("num_key_value_heads", heads)
    spec = transformer_spec.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        heads,
        num_heads_kv=None if shared_heads == heads else shared_heads,
        activation=common_spec.Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=config["rope_theta"],
    )
    decoder = spec.decoder
    decoder.scale_embeddings = False
    decoder.embeddings.weight = weights["embed_tokens"]
    decoder.projection.weight = weights.get("lm_head", weights["embed_tokens"])
    decoder.layer_norm.gamma = weights["norm"]
    for number, layer in enumerate(decoder.layer):
        prefix = f"layers.{number}."
        own = {k.removeprefix(prefix): w for k, w in weights.items() if k.startswith(prefix)}
        attention, ffn = layer.self_attention, layer.ffn
        attention.layer_norm.gamma = own["input_layernorm"]
        attention.linear[0].weight = np.concatenate([own[f"self_attn.{x}_proj"] for x in "qkv"])
        attention.linear[1].weight = own["self_attn.o_proj"]
        ffn.layer_norm.gamma = own["post_attention_layernorm"]
        ffn.linear_0.weight = own["mlp.gate_proj"]
        ffn.linear_0_noact.weight = own["mlp.up_proj"]
        ffn.linear_1.weight = own["mlp.down_proj"]
    return spec


def _vocabulary(tokenizer_file: Path, size: int) -> tuple[list[str], list[str]]:
    """Every token by id, and the control tokens among them."""
    tokenizer = json.loads(tokenizer_file.read_bytes())
    added = tokenizer["added_tokens"]
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    by_id |= {token["id"]: token["content"] for token in added}
    vocabulary = [by_id.get(number, f"<unused_{number}>") for number in range(size)]
    return vocabulary, [token["content"] for token in added if token["special"]]
