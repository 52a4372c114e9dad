"""SmolLM2-135M-Instruct, a Llama-style transformer, in numpy: no GPU and no 1 GB framework."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Span:
    """Tokens that continue a text from position `start`.

    `memory` holds that text's attention keys and values, as [layer, key or value, head, position, :].
    It is read up to `start`, and the new tokens' entries are written after that.
    """

    tokens: Sequence[int]
    start: int
    memory: Floats


class Model:
    """Downloads the model on first use (269 MB), into the usual Hugging Face cache."""

    def __init__(self) -> None:
        config = read_json("config.json")
        self.context_tokens: int = config["max_position_embeddings"]
        self.end_token: int = config["eos_token_id"]
        self._layers: int = config["num_hidden_layers"]
        self._heads: int = config["num_attention_heads"]
        self._memory_heads: int = config["num_key_value_heads"]
        self._head_size: int = config["hidden_size"] // self._heads
        self._epsilon: float = config["rms_norm_eps"]
        self._frequencies = config["rope_theta"] ** -(np.arange(0, self._head_size, 2) / self._head_size)
        self._tokenizer = Tokenizer.from_file(str(download("tokenizer.json"))).compile()
        self._weights = read_weights(download("model.safetensors"))

    def encode_chat(self, messages: Sequence[tuple[str, str]]) -> list[int]:
        """Tokens for (role, text) turns in the model's chat format, up to where its answer starts."""
        turns = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in messages)
        return list(self._tokenizer.encode(turns + "<|im_start|>assistant\n").ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def new_memory(self, positions: int) -> Floats:
        return np.empty((self._layers, 2, self._memory_heads, positions, self._head_size), np.float32)

    def predict(self, spans: Sequence[Span]) -> Floats:
        """Logits for the token after each span.

        The spans share one pass, since reading the weights costs more than multiplying by them.
        """
        embeddings = self._weights["model.embed_tokens.weight"]
        state = embeddings[[token for span in spans for token in span.tokens]]
        positions = np.concatenate([span.start + np.arange(len(span.tokens)) for span in spans])
        angles = positions[:, None, None] * self._frequencies
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        ends = np.cumsum([len(span.tokens) for span in spans])

        for layer in range(self._layers):
            name = f"model.layers.{layer}"
            normed = self._normalize(state, f"{name}.input_layernorm")
            queries, keys, values = (
                self._project(normed, f"{name}.self_attn.{part}_proj").reshape(
                    len(state), -1, self._head_size
                )
                for part in "qkv"
            )
            queries, keys = _rotate(queries, cos, sin), _rotate(keys, cos, sin)
            attended = np.empty_like(state)
            for span, end in zip(spans, ends, strict=True):
                rows = slice(end - len(span.tokens), end)
                memory = span.memory[layer, :, :, : span.start + len(span.tokens)]
                memory[0, :, span.start :] = keys[rows].swapaxes(0, 1)
                memory[1, :, span.start :] = values[rows].swapaxes(0, 1)
                attended[rows] = _attend(queries[rows], memory[0], memory[1])
            state = state + self._project(attended, f"{name}.self_attn.o_proj")

            normed = self._normalize(state, f"{name}.post_attention_layernorm")
            gate = self._project(normed, f"{name}.mlp.gate_proj")
            # SiLU, written with tanh because exp overflows on large inputs.
            hidden = gate * (0.5 + 0.5 * np.tanh(0.5 * gate)) * self._project(normed, f"{name}.mlp.up_proj")
            state = state + self._project(hidden, f"{name}.mlp.down_proj")

        return self._project(self._normalize(state[ends - 1], "model.norm"), "model.embed_tokens")

    def _project(self, rows: Floats, name: str) -> Floats:
        return rows @ self._weights[f"{name}.weight"].T

    def _normalize(self, rows: Floats, name: str) -> Floats:
        size = np.sqrt(np.mean(rows * rows, axis=-1, keepdims=True) + self._epsilon)
        return np.asarray(rows / size * self._weights[f"{name}.weight"])


def _rotate(heads: Floats, cos: Floats, sin: Floats) -> Floats:
    """Rotary position encoding."""
    half = heads.shape[-1] // 2
    first, second = heads[..., :half], heads[..., half:]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _attend(queries: Floats, keys: Floats, values: Floats) -> Floats:
    """Causal attention for a text's last tokens. Several query heads share each key head."""
    count, _, size = queries.shape
    groups, length, _ = keys.shape
    scores = queries.swapaxes(0, 1).reshape(groups, -1, size) @ keys.swapaxes(1, 2) / size**0.5
    if count > 1:
        future = np.triu(np.full((count, length), -np.inf, np.float32), length - count + 1)
        scores = (scores.reshape(-1, count, length) + future).reshape(scores.shape)
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    mixed: Floats = shares @ values / shares.sum(axis=-1, keepdims=True)
    return mixed.reshape(-1, count, size).swapaxes(0, 1).reshape(count, -1)


def download(filename: str) -> Path:
    return Path(hf_hub_download(NAME, filename, revision=REVISION))


def read_json(filename: str) -> Any:
    return json.loads(download(filename).read_text(encoding="utf-8"))


def read_weights(path: Path) -> dict[str, Floats]:
    """Read a safetensors file of bfloat16, which numpy lacks: it is the top half of a float32."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        halves = np.fromfile(file, "<u2")
    header.pop("__metadata__", None)
    weights = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        bits = halves[start // 2 : end // 2].astype(np.uint32) << 16
        weights[name] = bits.view(np.float32).reshape(entry["shape"])
    return weights
