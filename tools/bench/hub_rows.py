"""The rows that are whole models of examples/models, on their checkpoints from the Hugging Face hub."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from job import Array, Contender, Workplace

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# A decoder starts from this one token. It is an ordinary word in both vocabularies.
FIRST_TOKEN = 464

# One call of a loaded model. It gives sentence embeddings, or the ids that greedy decoding chose.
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
    tokens: int = 16

    @property
    def decodes(self) -> bool:
        return self.model != "bert"


@dataclass(frozen=True)
class HubJob(Workplace):
    row: HubRow
    checkpoint: Path

    @property
    def config(self) -> Any:
        return json.loads((self.checkpoint / "config.json").read_text())

    @property
    def ids(self) -> Array:
        return np.random.default_rng(0).integers(1000, self.config["vocab_size"], (self.row.batch, self.row.tokens))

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


ROWS = [
    HubRow("minilm/1x16", "bert", MINILM, "call"),
    HubRow("minilm/32x128", "bert", MINILM, "call", batch=32, tokens=128),
    HubRow("minilm/7x77", "bert", MINILM, "call", batch=7, tokens=77),
    HubRow("gpt2/decode", "gpt2", "openai-community/gpt2", "call", tokens=64),
    HubRow("smollm2/decode", "llama", "HuggingFaceTB/SmolLM2-135M-Instruct", "call", tokens=64),
    HubRow("minilm/load", "bert", MINILM, "load"),
    HubRow("minilm/compile", "bert", MINILM, "compile"),
    HubRow("minilm/size", "bert", MINILM, "size"),
]
