"""The rows of the speed table: a model of models.cc at one size, and the least work that it takes."""

import math
from dataclasses import dataclass, replace

ELEMENT_BYTES = {"f32": 4, "bf16": 2}
# For each element of a model's matrix. exp and tanh count as one.
OPERATIONS = {
    "loss": 4,
    "loss_by_hand": 4,
    "loss_class_first": 4,
    "softmax": 5,
    "layer_norm": 7,
    "add_rms_norm": 5,
    "column_sums": 1,
    "transposed_add": 1,
    "chain": 4,
}


@dataclass(frozen=True)
class Operand:
    name: str
    shape: tuple[int, ...]
    is_param: bool = False
    # Indices are i32 below this. Anything else is a float of the row's type.
    bound: int | None = None
    # Indices repeat as chance has it, unless this is set.
    distinct: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    sizes: dict[str, int]
    # Inputs stand in the order of the model's arguments.
    operands: tuple[Operand, ...]
    output_shape: tuple[int, ...]
    # The floats that any implementation must read or write.
    least_elements: int
    least_operations: int
    dtype: str = "f32"

    @property
    def least_bytes(self) -> int:
        indices = sum(math.prod(operand.shape) for operand in self.operands if operand.bound is not None)
        return self.least_elements * ELEMENT_BYTES[self.dtype] + 4 * indices

    @property
    def output_dtype(self) -> str:
        """Losses, which are the scalars here, are f32 whatever the storage."""
        return self.dtype if self.output_shape else "f32"

    def model_flags(self) -> list[str]:
        settings = ",".join(f"{key}={value}" for key, value in {**self.sizes, "dtype": self.dtype}.items())
        return [f"--model={self.model}", f"--set={settings}"]


def lookup_loss(model: str, vocab: int, classes: int, tokens: int, distinct: bool = False) -> Row:
    operands = (
        Operand("table", (vocab, classes), is_param=True),
        Operand("ids", (tokens,), bound=vocab, distinct=distinct),
        Operand("targets", (tokens,), bound=classes),
    )
    sizes = {"vocab": vocab, "columns": classes, "rows": tokens}
    elements = classes * (tokens if distinct else round(vocab * (1 - (1 - 1 / vocab) ** tokens)))
    name = f"{model}/{vocab}x{classes}/{tokens}" + ("/distinct" if distinct else "")
    return Row(name, model, sizes, operands, (), elements, OPERATIONS[model] * elements)


def dense(model: str, rows: int, columns: int) -> Row:
    """A model that reads each of its operands whole."""
    x = Operand("x", (rows, columns))
    weight = Operand("weight", (columns,), is_param=True)
    signatures: dict[str, tuple[tuple[Operand, ...], tuple[int, ...]]] = {
        "loss_class_first": ((replace(x, shape=(columns, rows)), Operand("targets", (rows,), bound=columns)), ()),
        "softmax": ((x,), x.shape),
        "layer_norm": ((weight, replace(weight, name="bias"), x), x.shape),
        "add_rms_norm": ((weight, x, replace(x, name="y")), x.shape),
        "column_sums": ((x,), (columns,)),
        "transposed_add": ((x, Operand("y", (columns, rows))), x.shape),
        "chain": ((x, replace(x, name="y")), x.shape),
    }
    operands, output = signatures[model]
    elements = math.prod(output) + sum(math.prod(operand.shape) for operand in operands if operand.bound is None)
    sizes = {"rows": rows, "columns": columns}
    return Row(
        f"{model}/{rows}x{columns}", model, sizes, operands, output, elements, OPERATIONS[model] * rows * columns
    )


def product(model: str, rows: int, columns: int, depth: int) -> Row:
    """`matmul` takes both operands at each call; `linear` has a weight, stored as PyTorch stores it."""
    right = Operand("y", (depth, columns)) if model == "matmul" else Operand("weight", (columns, depth), is_param=True)
    sizes = {"rows": rows, "columns": columns, "depth": depth}
    elements = rows * depth + depth * columns + rows * columns
    operands = (Operand("x", (rows, depth)), right)
    return Row(
        f"{model}/{rows}x{columns}x{depth}",
        model,
        sizes,
        operands,
        (rows, columns),
        elements,
        2 * rows * columns * depth,
    )


def attention(heads: int, queries: int, keys: int, depth: int) -> Row:
    """Causal, so only the pairs that the mask leaves count."""
    q = Operand("q", (heads, queries, depth))
    operands = (q, Operand("k", (heads, keys, depth)), Operand("v", (heads, keys, depth)))
    sizes = {"heads": heads, "rows": queries, "columns": keys, "depth": depth}
    pairs = heads * (queries * keys - queries * (queries - 1) // 2)
    name = f"attention/{heads}x{queries}x{keys}x{depth}"
    return Row(name, "attention", sizes, operands, q.shape, 2 * heads * (queries + keys) * depth, 4 * pairs * depth)


CPU_ROWS = [
    lookup_loss("loss", 8192, 8192, 4096),
    lookup_loss("loss_by_hand", 8192, 8192, 4096),
    lookup_loss("loss", 8192, 8192, 4096, distinct=True),
    lookup_loss("loss", 77, 7, 1000),
    lookup_loss("loss", 1000, 1000, 77),
    lookup_loss("loss", 1000, 50257, 1),
    lookup_loss("loss", 1000, 50257, 1000),
    dense("loss_class_first", 4096, 1000),
    dense("softmax", 4096, 4096),
    dense("softmax", 7, 50257),
    dense("softmax", 50257, 77),
    dense("layer_norm", 4096, 4096),
    dense("add_rms_norm", 4096, 4096),
    dense("column_sums", 4096, 4096),
    dense("transposed_add", 4096, 4096),
    dense("chain", 77, 1000),
    product("matmul", 128, 128, 128),
    product("matmul", 1000, 777, 513),
    product("matmul", 4096, 4096, 4096),
    product("linear", 1, 3072, 768),
    product("linear", 77, 3072, 768),
    attention(12, 2048, 2048, 64),
    attention(12, 1, 1000, 64),
]

CUDA_ROWS = [
    replace(row, dtype="bf16")
    for row in [
        lookup_loss("loss", 32768, 32768, 16384),
        lookup_loss("loss_by_hand", 32768, 32768, 16384),
        lookup_loss("loss", 4096, 50257, 4096),
        dense("loss_class_first", 16384, 8192),
        dense("softmax", 16384, 8192),
        dense("layer_norm", 16384, 8192),
        dense("add_rms_norm", 16384, 8192),
        dense("column_sums", 16384, 8192),
        dense("transposed_add", 16384, 8192),
        dense("chain", 77, 1000),
    ]
]

# The emulator is far too slow for the real sizes. These only show that the GPU rows build, run and agree.
EMULATED_ROWS = [
    replace(row, dtype="bf16") for row in [lookup_loss("loss", 77, 1000, 7), dense("add_rms_norm", 7, 1000)]
]

ROWS = {"cpu": CPU_ROWS, "cuda": CUDA_ROWS, "cuda-emulated": EMULATED_ROWS}
