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
    # If set, every index is this.
    constant: int | None = None
    # Floats are normal.
    mean: float = 0
    stddev: float = 1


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
    source: str = "models.cc"
    # For a model that is stored and written in f32.
    precision: str = "f32"
    # The dynamic extents of the call.
    extents: tuple[int, ...] = ()
    # The model also outputs its gradients by this many of the first operands.
    gradients: int = 0
    # The model takes a step of AdamW. Its loss is compared at this call, and so shows the steps before it.
    steps: int = 0

    @property
    def trains(self) -> bool:
        return self.gradients > 0 or self.steps > 0

    @property
    def least_bytes(self) -> int:
        indices = sum(math.prod(operand.shape) for operand in self.operands if operand.bound is not None)
        return self.least_elements * ELEMENT_BYTES[self.dtype if self.steps else self.narrowest] + 4 * indices

    @property
    def narrowest(self) -> str:
        return self.dtype if self.precision == "f32" else self.precision

    @property
    def output_dtype(self) -> str:
        """Losses, which are the scalars here, are f32 whatever the storage."""
        return self.dtype if self.output_shape else "f32"

    def model_flags(self) -> list[str]:
        storage = {"dtype": self.dtype} if self.source == "models.cc" else {}
        settings = ",".join(f"{key}={value}" for key, value in {**self.sizes, **storage}.items())
        return [f"--model={self.model}", f"--set={settings}", f"--precision={self.precision}"]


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


def attention(heads: int, queries: int, keys: int, depth: int, model: str = "attention") -> Row:
    """Causal, so only the pairs that the mask leaves count."""
    q = Operand("q", (heads, queries, depth))
    operands = (q, Operand("k", (heads, keys, depth)), Operand("v", (heads, keys, depth)))
    sizes = {"heads": heads, "rows": queries, "columns": keys, "depth": depth}
    pairs = heads * (queries * keys - queries * (queries - 1) // 2)
    name = f"{model}/{heads}x{queries}x{keys}x{depth}"
    return Row(name, model, sizes, operands, q.shape, 2 * heads * (queries + keys) * depth, 4 * pairs * depth)


def lookup_loss_gradient(vocab: int, classes: int, tokens: int) -> Row:
    """The gradient is dense, so every row of it is written."""
    forward = lookup_loss("loss", vocab, classes, tokens)
    return replace(
        forward,
        name=f"loss_gradient/{vocab}x{classes}/{tokens}",
        model="loss_gradient",
        least_elements=forward.least_elements + vocab * classes,
        least_operations=2 * forward.least_operations,
        gradients=1,
    )


def linear_loss_gradients(tokens: int, width: int, classes: int) -> Row:
    """Three products. Small weights keep the probabilities clear of subnormals."""
    operands = (
        Operand("weight", (classes, width), is_param=True, stddev=width**-0.5),
        Operand("x", (tokens, width)),
        Operand("targets", (tokens,), bound=classes),
    )
    sizes = {"rows": tokens, "columns": classes, "depth": width}
    model = "linear_loss_gradients"
    elements, operations = 2 * (tokens + classes) * width, 6 * tokens * width * classes
    return Row(f"{model}/{tokens}x{width}x{classes}", model, sizes, operands, (), elements, operations, gradients=2)


def attention_gradients(heads: int, tokens: int, depth: int) -> Row:
    """Two products forward and four backward, from a given gradient of the result."""
    forward = attention(heads, tokens, tokens, depth)
    return replace(
        forward,
        name=f"attention_gradients/{heads}x{tokens}x{depth}",
        model="attention_gradients",
        operands=(*forward.operands, Operand("upstream", forward.output_shape)),
        least_elements=2 * forward.least_elements,
        least_operations=3 * forward.least_operations,
        gradients=3,
    )


def param(name: str, *shape: int, mean: float = 0) -> Operand:
    return Operand(name, shape, is_param=True, mean=mean, stddev=0.02)


def norm(name: str, width: int) -> list[Operand]:
    return [param(f"{name}.weight", width, mean=1), param(f"{name}.bias", width)]


def gpt_step(layers: int, width: int, heads: int, batch: int, tokens: int, vocab: int = 256) -> Row:
    """GPT-2 with tied embeddings. A step reads and writes each param and both its moments."""
    params = [param("wte.weight", vocab, width), param("wpe.weight", tokens, width), *norm("ln_f", width)]
    widths = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for layer in range(layers):
        params += norm(f"h.{layer}.ln_1", width) + norm(f"h.{layer}.ln_2", width)
        for name, (rows, columns) in widths.items():
            params.append(param(f"h.{layer}.{name}.weight", rows * width, columns * width))
            params.append(param(f"h.{layer}.{name}.bias", columns * width))
    ids = Operand("ids", (batch, tokens), bound=vocab)
    sizes = {"n_layer": layers, "n_embd": width, "n_head": heads, "n_positions": tokens, "vocab_size": vocab}
    dense_operations = 6 * batch * tokens * width * (12 * layers * width + vocab)
    return Row(
        f"gpt_step/{layers}x{width}/{batch}x{tokens}",
        "gpt_step",
        {**sizes, "batch": batch},
        (*params, ids, replace(ids, name="targets")),
        (),
        6 * sum(math.prod(operand.shape) for operand in params),
        dense_operations + layers * attention_gradients(batch * heads, tokens, width // heads).least_operations,
        source="gpt.cc",
        steps=4,
    )


def gpt_decode(layers: int, width: int, heads: int, positions: int, vocab: int) -> Row:
    """Each call reads every matrix for one token of greedy decoding, and a full cache starts again."""
    step = gpt_step(layers, width, heads, 1, positions, vocab)
    params = tuple(operand for operand in step.operands if operand.is_param)
    elements = width * (12 * layers * width + vocab)
    sizes = {key: size for key, size in step.sizes.items() if key != "batch"}
    return Row(
        f"gpt_decode/{layers}x{width}", "gpt_decode", sizes, params, (vocab,), elements, 2 * elements, source="gpt.cc"
    )


def bert(layers: int, width: int, heads: int, batch: int, tokens: int) -> Row:
    """The sentence encoder of the examples, compiled for any batch and length."""
    tables = {"word": 30522, "position": 512, "token_type": 2}
    params = [param(f"embeddings.{name}_embeddings.weight", rows, width) for name, rows in tables.items()]
    params += norm("embeddings.LayerNorm", width)
    widths = {f"attention.{name}": (1, 1) for name in ["self.query", "self.key", "self.value", "output.dense"]}
    widths |= {"intermediate.dense": (4, 1), "output.dense": (1, 4)}
    for layer in (f"encoder.layer.{number}" for number in range(layers)):
        params += norm(f"{layer}.attention.output.LayerNorm", width) + norm(f"{layer}.output.LayerNorm", width)
        for name, (rows, columns) in widths.items():
            params += [
                param(f"{layer}.{name}.weight", rows * width, columns * width),
                param(f"{layer}.{name}.bias", rows * width),
            ]
    ids = Operand("ids", (batch, tokens), bound=tables["word"])
    sizes = {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": heads,
    }
    elements = 12 * layers * width * width
    return Row(
        f"bert/{layers}x{width}/{batch}x{tokens}",
        "bert",
        sizes,
        (*params, ids, Operand("lengths", (batch,), bound=tokens + 1, constant=tokens)),
        (batch, width),
        elements,
        2 * batch * tokens * (elements + 2 * layers * tokens * width),
        source="../../examples/models/bert.cc",
        extents=(batch, tokens),
    )


def lstm_step(layers: int, width: int, batch: int, tokens: int, vocab: int = 256) -> Row:
    """An embedding, LSTM layers and a linear head."""

    def drawn(name: str, *shape: int) -> Operand:
        return Operand(name, shape, is_param=True, stddev=(3 * width) ** -0.5)

    params = [Operand("embedding.weight", (vocab, width), is_param=True)]
    for part in (f"{side}_l{layer}" for layer in range(layers) for side in ("ih", "hh")):
        params += [drawn(f"lstm.weight_{part}", 4 * width, width), drawn(f"lstm.bias_{part}", 4 * width)]
    params += [drawn("head.weight", vocab, width), drawn("head.bias", vocab)]
    ids = Operand("ids", (batch, tokens), bound=vocab)
    return Row(
        f"lstm/{layers}x{width}/{batch}x{tokens}",
        "lstm",
        {"num_layers": layers, "hidden_size": width, "vocab_size": vocab},
        (*params, ids, replace(ids, name="targets")),
        (),
        6 * sum(math.prod(operand.shape) for operand in params),
        6 * batch * tokens * width * (8 * layers * width + vocab),
        source="../../examples/models/lstm.cc",
        extents=(batch, tokens),
        steps=4,
    )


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
    lookup_loss_gradient(8192, 8192, 4096),
    lookup_loss_gradient(1000, 777, 7001),
    linear_loss_gradients(1024, 256, 50304),
    linear_loss_gradients(77, 200, 50257),
    linear_loss_gradients(3001, 97, 1000),
    attention_gradients(12, 2048, 64),
    attention_gradients(7, 333, 40),
    gpt_step(4, 128, 4, 16, 64),
    gpt_step(3, 200, 5, 7, 77, vocab=1000),
    lstm_step(1, 256, 32, 128),
    lstm_step(2, 200, 20, 35, vocab=1000),
    lstm_step(1, 64, 4, 500, vocab=65),
]

CUDA_ROWS = [
    # The precision reaches the dots of the gradients.
    replace(row, dtype="bf16", precision="bf16" if row.trains else "f32")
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
        product("matmul", 1024, 1024, 1024),
        product("matmul", 4096, 4096, 4096),
        product("matmul", 8192, 8192, 8192),
        product("linear", 5001, 3000, 1208),
        attention(64, 4096, 4096, 64),
        attention(32, 4096, 4096, 128),
        attention(16, 4096, 4096, 64, "attention_capped"),
        attention_gradients(64, 4096, 64),
        linear_loss_gradients(16384, 768, 50304),
    ]
] + [
    replace(row, precision="bf16")
    for row in [
        bert(6, 384, 12, 1, 16),
        bert(6, 384, 12, 32, 128),
        gpt_decode(12, 768, 12, 1024, 50257),
        gpt_step(4, 128, 4, 16, 64),
        gpt_step(12, 768, 12, 16, 1024, vocab=50304),
    ]
]

# The emulator is far too slow for the real sizes. These only show that the GPU rows build, run and agree.
EMULATED_ROWS = [
    replace(row, dtype="bf16")
    for row in [
        lookup_loss("loss", 77, 1000, 7),
        dense("add_rms_norm", 7, 1000),
        attention(2, 20, 20, 16, "attention_capped"),
        attention_gradients(2, 20, 16),
        linear_loss_gradients(20, 16, 77),
    ]
] + [
    replace(row, precision="bf16")
    for row in [bert(1, 32, 2, 1, 7), gpt_decode(1, 32, 2, 16, 77), gpt_step(1, 32, 2, 2, 8)]
]

ROWS = {"cpu": CPU_ROWS, "cuda": CUDA_ROWS, "cuda-emulated": EMULATED_ROWS}
