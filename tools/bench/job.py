"""What the driver hands to a worker, and what a worker makes of it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rows import Operand, Row

Array = NDArray[Any]
# Makes that many calls and waits for them.
Repeat = Callable[[int], None]


@dataclass(frozen=True)
class Workplace:
    threads: int
    # Holds operands and outputs as NAME.npy, and whatever the contenders compile.
    folder: Path

    def path_of(self, name: str) -> Path:
        return self.folder / f"{name}.npy"


@dataclass(frozen=True)
class Job(Workplace):
    row: Row
    target: str

    @property
    def on_gpu(self) -> bool:
        return self.target == "cuda"

    def load(self, operand: Operand) -> Array:
        array: Array = np.load(self.path_of(operand.name))
        return array


@dataclass(frozen=True)
class Contender:
    repeat: Repeat
    # As f32.
    output: Array
    gradients: tuple[Array, ...] = ()


def to_storage(values: Array, dtype: str) -> Array:
    """NumPy lacks bf16, so it travels as the upper halves of the f32 bits."""
    return (values.view(np.uint32) >> 16).astype(np.uint16) if dtype == "bf16" else values


def from_storage(stored: Array) -> Array:
    return (stored.astype(np.uint32) << np.uint32(16)).view(np.float32) if stored.dtype == np.uint16 else stored
