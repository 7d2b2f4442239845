"""The rows that are whole models of examples/models, on their checkpoints from the Hugging Face hub."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from job import Array, Contender, Workplace

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
T5 = "google-t5/t5-small"
# A decoder starts from this one token. It is an ordinary word in both vocabularies.
FIRST_TOKEN = 464

# One call of a loaded model. It gives sentence embeddings, logits, or the ids that greedy decoding chose.
Call = Callable[[], Array]


@dataclass(frozen=True)
class HubRow:
    name: str
    # The source in examples/models.
    model: str
    repository: str
    # What is timed: a call, loading and a first call, or compiling. `size` times nothing.
    kind: Literal["call", "load", "compile", "size"]
    batch: int = 1
    # A translator reads this many and writes as many.
    tokens: int = 16
    precision: Literal["f32", "bf16", "int8"] = "f32"

    @property
    def task(self) -> Literal["embed", "decode", "translate", "classify"]:
        if self.model == "resnet":
            return "classify"
        return "embed" if self.model == "bert" else "translate" if self.model == "t5" else "decode"

    def at(self, precision: Literal["bf16", "int8"]) -> "HubRow":
        return replace(self, name=f"{self.name}/{precision}", precision=precision)


@dataclass(frozen=True)
class HubJob(Workplace):
    row: HubRow
    checkpoint: Path

    @property
    def config(self) -> Any:
        return json.loads((self.checkpoint / "config.json").read_text())

    @property
    def ids(self) -> Array:
        # The end of T5's vocabulary is sentinels and padding.
        words = self.config["vocab_size"] - (128 if self.row.task == "translate" else 0)
        return np.random.default_rng(0).integers(1000, words, (self.row.batch, self.row.tokens))

    @property
    def pixels(self) -> Array:
        return np.random.default_rng(0).standard_normal((self.row.batch, 3, 224, 224), np.float32)

    def contender(self, load: Callable[[], Call]) -> Contender:
        """`load` starts from files that are ready, and what it gives owns all that it loaded."""
        call: Call = (lambda: load()()) if self.row.kind == "load" else load()

        def repeat(count: int) -> None:
            for _ in range(count):
                call()

        return Contender(repeat, np.array(call(), np.float32))


def unit_mean(states: Array) -> Array:
    """The pooling of examples/models/bert.cc, for peers that stop at the hidden states."""
    total = states.sum(1)
    pooled: Array = total / np.linalg.norm(total, axis=-1, keepdims=True)
    return pooled


ENCODING = [
    HubRow("minilm/1x16", "bert", MINILM, "call"),
    HubRow("minilm/32x128", "bert", MINILM, "call", batch=32, tokens=128),
    HubRow("minilm/7x77", "bert", MINILM, "call", batch=7, tokens=77),
]
DECODING = [
    HubRow("gpt2/decode", "gpt2", "openai-community/gpt2", "call", tokens=64),
    HubRow("smollm2/decode", "llama", "HuggingFaceTB/SmolLM2-135M-Instruct", "call", tokens=64),
]
TRANSLATING = [
    HubRow("t5/1x32", "t5", T5, "call", tokens=32),
    HubRow("t5/8x32", "t5", T5, "call", batch=8, tokens=32),
]
ROWS = [
    *ENCODING,
    *DECODING,
    *(row.at("bf16") for row in DECODING),
    *(row.at("int8") for row in DECODING + ENCODING + TRANSLATING),
    *(HubRow(f"resnet50/{batch}", "resnet", "microsoft/resnet-50", "call", batch=batch) for batch in (1, 8)),
    HubRow("minilm/load", "bert", MINILM, "load"),
    HubRow("minilm/compile", "bert", MINILM, "compile"),
    HubRow("minilm/size", "bert", MINILM, "size"),
]
