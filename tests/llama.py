"""A server that we did not write: llama.cpp's, with SmolLM2-135M-Instruct."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import gguf
import numpy as np
import safetensors

from dyetrace.models import hub_files

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 1024
KEY = "a-key-for-llama-server"
OURS = Path(__file__).parents[1] / ".venvs/llama/bin"
# The model's own template drops tools. The server learns from this one how a call is written.
TEMPLATE = """\
{% if tools %}<|im_start|>system
Tools: {{ tools | map(attribute="function") | list | tojson }}
Call one as <tool_call>{"name": NAME, "arguments": OBJECT}</tool_call><|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>\
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}\
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def write_gguf(file):
    wanted = ["config.json", "tokenizer.json", "model.safetensors"]
    source = hub_files.download(MODEL, hub_files.sizes(MODEL, wanted))
    config, tokenizer = (json.loads((source / name).read_bytes()) for name in wanted[:2])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in control else kinds.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in safetensors.deserialize((source / wanted[2]).read_bytes()):
        bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        weight = bits.view(np.float32).reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            # The hub rotates the two halves of a head, and llama.cpp its neighbouring rows.
            halves = weight.reshape(count, 2, -1, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(folder):
    """Start one on loopback, and give its URL."""
    program = shutil.which("llama-server") or shutil.which("llama-server", path=OURS)
    assert program, "llama-server is neither on PATH nor in .venvs/llama. Run `make test-external`."
    write_gguf(folder / "model.gguf")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [program, "--model", folder / "model.gguf", "--host", "127.0.0.1", "--port", port]
    command += ["--ctx-size", CONTEXT, "--parallel", 1, "--threads", 1, "--api-key", KEY, "--jinja"]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_ready(port):
                is_starting = process.poll() is None and time.monotonic() < deadline
                assert is_starting, (folder / "log").read_text()[-2000:]
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def _is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        with suppress(OSError):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False
    finally:
        connection.close()
