"""The ops of the sweep as PyTorch spells them, and random cases of each. sweep.cc has Axle's spellings."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn import functional

FLOATS = ("f32", "f32", "f32", "bf16", "f16", "f64")
NUMBERS = (*FLOATS, "i32")
# The least and the most of each axis. Those from a to c are the ones that an op leaves alone.
EXTENTS = {"a": (1, 4096), "b": (1, 512), "c": (2, 2048), "d": (16, 128), "h": (1, 16), "j": (1, 2048), "t": (1, 8)}
ALONG = (2, 65536)
# Of the largest tensor. Below the least, a call of PyTorch is mostly overhead.
ELEMENTS = (1 << 14, 1 << 22)
MOST_PRODUCTS = 1 << 28


@dataclass(frozen=True)
class Op:
    name: str
    # The operands and then the result, marked as in sweep.cc. * stands for one or two axes.
    signature: str
    # Takes the position of k, the extents, and the operands with their axes in the order of the signature.
    formula: Callable[..., Any]
    dtypes: tuple[str, ...] = FLOATS
    # PyTorch can work along any axis, so every tensor takes the order of the first in place of the signature's.
    anywhere: bool = True
    positive: bool = False


@dataclass(frozen=True)
class Case:
    op: Op
    dtype: str
    extents: dict[str, int]
    # The operands as they lie in memory, and as the formula takes them.
    stored: tuple[str, ...]
    viewed: tuple[str, ...]
    result: str

    def __str__(self) -> str:
        extents = "".join(f"{axis}{extent}" for axis, extent in self.extents.items())
        return "/".join([self.op.name, self.dtype, extents, *self.stored, self.result])

    def shape(self, operand: str) -> list[int]:
        return [self.extents[axis] for axis in axes_of(operand)]


def axes_of(operand: str) -> str:
    return operand.rpartition(".")[2]


def mapping(name: str, function: Callable[..., Any], operands: int = 1, **options: Any) -> Op:
    return Op(name, "*k " * operands + "*k", lambda _, __, *x: function(*x), **options)


def along(name: str, function: Callable[..., Any], result: str = "*", **options: Any) -> Op:
    return Op(name, f"*k {result}", lambda k, _, x: function(x, k), **options)


def fixed(name: str, signature: str, function: Callable[..., Any]) -> Op:
    return Op(name, signature, lambda _, __, *x: function(*x), anywhere=False)


def gradient(op: Op) -> Op:
    def formula(k: int, extents: dict[str, int], x: Any, *others: Any) -> Any:
        x = x.detach().requires_grad_()
        return torch.autograd.grad(op.formula(k, extents, x, *others[:-1]), x, others[-1])[0]

    signature = f"{op.signature} {axes_of(op.signature.split()[0])}"
    return replace(op, name=f"{op.name}_gradient", signature=signature, formula=formula, dtypes=("f32",))


def rotary(x: Any) -> Any:
    tokens, depth = x.shape[1:]
    exact = torch.promote_types(x.dtype, torch.float32)
    angles = torch.outer(torch.arange(tokens), 1e4 ** (torch.arange(0, depth, 2, dtype=exact) / -depth))
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def attention(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=causal)[0]


def cross_entropy(k: int, _: Any, x: Any, targets: Any) -> Any:
    # It wants the classes second.
    x, targets = (x[None], targets[None]) if k == 0 else (x.movedim(k, 1), targets)
    return functional.cross_entropy(x, targets).to(torch.promote_types(x.dtype, torch.float32))


FORWARD = [
    *(
        mapping(name, getattr(torch, name))
        for name in ["exp", "tanh", "erf", "sin", "cos", "floor", "round", "sigmoid"]
    ),
    *(mapping(name, getattr(torch, name), positive=True) for name in ["log", "log1p", "sqrt", "rsqrt"]),
    *(mapping(name, getattr(torch, name), dtypes=NUMBERS) for name in ["abs", "relu"]),
    mapping("gelu", functional.gelu),
    mapping("gelu_tanh", lambda x: functional.gelu(x, approximate="tanh")),
    mapping("gelu_sigmoid", lambda x: x * torch.sigmoid(1.702 * x)),
    mapping("swish", functional.silu),
    mapping("cast", lambda x: x.float(), dtypes=("bf16", "f16", "f64", "i32")),
    fixed("order", "*k *k", lambda x: x.clone(memory_format=torch.contiguous_format)),
    *(mapping(name, getattr(torch, name), 2, dtypes=NUMBERS) for name in ["add", "multiply", "maximum"]),
    *(mapping(name, getattr(torch, name), 2, positive=True) for name in ["divide", "pow"]),
    mapping("remainder", torch.fmod, 2, positive=True, dtypes=NUMBERS),
    mapping("where", lambda x, y: torch.where(x > 0, x, y), 2, dtypes=NUMBERS),
    Op("add_bias", "*k w.k *k", lambda k, _, x, bias: x + bias.view(-1, *[1] * (x.ndim - 1 - k))),
    *(along(name, getattr(torch, name), dtypes=NUMBERS) for name in ["sum", "argmax", "argmin"]),
    *(along(name, getattr(torch, name)) for name in ["mean", "logsumexp"]),
    along("max", torch.amax, dtypes=NUMBERS),
    along("min", torch.amin, dtypes=NUMBERS),
    along("variance", lambda x, k: x.var(k, correction=0)),
    along("cumsum", torch.cumsum, "*k", dtypes=NUMBERS),
    along("sum_all", lambda x, _: x.sum(), "."),
    Op("top_k", "*k *t", lambda k, extents, x: x.topk(extents["t"], k).values),
    Op("gather", "*k i.j *j", lambda k, _, x, ids: x.index_select(k, ids), NUMBERS),
    Op("gather_each", "*k i.*j *j", lambda k, _, x, ids: x.gather(k, ids), NUMBERS),
    Op("scatter_add", "*k i.j *j *k", lambda k, _, x, ids, updates: x.index_add(k, ids, updates), NUMBERS),
    Op("concat", "*k *k *k", lambda k, _, x, y: torch.cat([x, y], k), NUMBERS),
    Op("slice", "*k *k", lambda k, extents, x: x.narrow(k, 1, extents["k"] // 2).clone(), NUMBERS),
    Op("write", "*k *t *k", lambda k, extents, x, part: x.slice_scatter(part, k, 1, 1 + extents["t"]), NUMBERS),
    fixed("dot", "*k kc *c", torch.matmul),
    fixed("batched_dot", "hak hkc hac", torch.bmm),
    fixed("vector_dot", "*k k *", torch.matmul),
    fixed("dense", "*k w.ck w.c *c", functional.linear),
    fixed("embedding", "w.kc i.* *c", lambda table, ids: functional.embedding(ids, table)),
    along("softmax", torch.softmax, "*k"),
    along("log_softmax", torch.log_softmax, "*k"),
    fixed("rms_norm", "*k w.k *k", lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-5)),
    fixed("layer_norm", "*k w.k w.k *k", lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias)),
    Op("cross_entropy", "*k i.* .", cross_entropy),
    fixed("rotary", "hjd hjd", rotary),
    fixed("attention", "hjd hkd hkd hjd", attention),
    fixed("causal_attention", "hjd hkd hkd hjd", lambda q, k, v: attention(q, k, v, causal=True)),
]
TRAINED = {"gelu", "dense", "embedding", "softmax", "rms_norm", "layer_norm", "cross_entropy", "causal_attention"}
OPS = FORWARD + [gradient(op) for op in FORWARD if op.name in TRAINED]


def draw_extents(tensors: list[str], chooser: random.Random) -> dict[str, int]:
    """Evenly on a logarithmic scale, and half of the time rounded as a model's author would."""

    def extent(axis: str) -> int:
        least, most = EXTENTS.get(axis, ALONG)
        size: int = round(least * (most / least) ** chooser.random())
        step = 16 if size >= 16 and chooser.random() < 0.5 else 2 if axis == "d" else 1
        return size // step * step

    while True:
        extents = {axis: extent(axis) for axis in sorted(set("".join(map(axes_of, tensors))))}
        largest = max(math.prod(extents[axis] for axis in axes_of(tensor)) for tensor in tensors)
        fits = extents.get("t", 0) < extents.get("k", 1) and math.prod(extents.values()) <= MOST_PRODUCTS
        if fits and ELEMENTS[0] <= largest <= ELEMENTS[1]:
            return extents


def draw_case(op: Op, chooser: random.Random) -> Case:
    tensors = op.signature.replace("*", chooser.choice(["a", "ab"])).split()

    def reorder(tensor: str, key: Callable[[str], float]) -> str:
        return tensor.removesuffix(axes_of(tensor)) + "".join(sorted(axes_of(tensor), key=key))

    def sometimes_shuffled(tensor: str, chance: float) -> str:
        return reorder(tensor, lambda _: chooser.random()) if chooser.random() < chance else tensor

    first = sometimes_shuffled(tensors[0], 0.75)
    if op.anywhere:
        # An axis that the first operand lacks stands for k.
        tensors = [reorder(tensor, lambda axis: first.index(axis if axis in first else "k")) for tensor in tensors]
    stored = (first, *(sometimes_shuffled(tensor, 0.5) for tensor in tensors[1:-1]))
    extents = draw_extents(tensors, chooser)
    return Case(op, chooser.choice(op.dtypes), extents, stored, tuple(tensors[:-1]), axes_of(tensors[-1]))
