"""Reductions, running sums and products of matrices."""

import functools
import math
import operator

from adapter import OPS, Static, broadcasting, fitted, op, positional, stretched_dims
from value import Value, concat, dot, full, iota, scan, where

from .shapes import take


def running_product(x, name):
    """The whole product, and the products so far."""

    def multiply(carries, xs):
        product = carries[0] * xs[0]
        return [product], [product]

    ones = full(1, x.dtype, **{other: size for other, size in x.dims.items() if other != name})
    [whole], [so_far] = scan(name, [ones], [x], multiply)
    return whole, so_far.order(*x.names)


def restored(result, x, keepdims):
    return result.broadcast(**dict.fromkeys(x.names, 1)).order(*x.names) if keepdims else result


def reducing(function):
    def apply(x, axes: Static = None, *, keepdims=1, noop_with_empty_axes=0):
        names = [x.names[axis] for axis in axes] if axes else [] if noop_with_empty_axes else x.names
        return restored(function(x, *names), x, keepdims)

    return apply


REDUCTIONS = {
    "ReduceSum": Value.sum,
    "ReduceMax": Value.max,
    "ReduceMin": Value.min,
    "ReduceMean": Value.mean,
    "ReduceLogSumExp": Value.logsumexp,
    "ReduceLogSum": lambda x, *names: x.sum(*names).log(),
    "ReduceL1": lambda x, *names: abs(x).sum(*names),
    "ReduceL2": lambda x, *names: dot(x, x, *names).sqrt(),
    "ReduceSumSquare": lambda x, *names: (x * x).sum(*names),
    "ReduceProd": lambda x, *names: running_product(x.merge("factor", *names), "factor")[0],
}
OPS.update((name, reducing(function)) for name, function in REDUCTIONS.items())


def flipped(x, name):
    return take(x, name, range(x.dims[name])[::-1])


def position_of(find):
    def apply(x, *, axis=0, keepdims=1, select_last_index=0):
        name = x.names[axis]
        found = x.shape[axis] - 1 - find(flipped(x, name), name) if select_last_index else find(x, name)
        return restored(found.cast("i64"), x, keepdims)

    return apply


def running(accumulate, neutral):
    def apply(x, axis: Static, *, exclusive=0, reverse=0):
        name = x.names[axis]
        x = flipped(x, name) if reverse else x
        if exclusive:
            x = concat(name, [full(neutral, x.dtype, **x.dims | {name: 1}), x]).slice(name, 0, x.dims[name])
        return flipped(accumulate(x, name), name) if reverse else accumulate(x, name)

    return apply


OPS["ArgMax"], OPS["ArgMin"] = position_of(Value.argmax), position_of(Value.argmin)
OPS["CumSum"] = running(Value.cumsum, 0)
OPS["CumProd"] = running(lambda x, name: running_product(x, name)[1], 1)


@op("LogCumSumExp")
def running_logsumexp(x, *, axis=0):
    name, size = x.names[axis], x.shape[axis]
    is_earlier = iota("term", size) <= iota(name, size)
    return where(is_earlier, x.rename(name, "term"), -math.inf).logsumexp("term").order(*x.names)


@op("Hardmax")
def hardmax(x, *, axis=-1):
    name = x.names[axis]
    return (x.argmax(name) == iota(name, x.shape[axis])).cast(x.dtype).order(*x.names)


@op("MatMul")
def matmul(a, b, *, dtype=None):
    rows, columns = ["row"] * (len(a.dims) > 1), ["column"] * (len(b.dims) > 1)
    a, b = a.named(*a.names[:-2], *rows, "depth"), b.named(*b.names[:-2], "depth", *columns)
    dims = stretched_dims([a, b])
    batch = sorted(dims.keys() - {"row", "depth", "column"}, reverse=True)
    return dot(fitted(a, dims), fitted(b, dims), "depth", dtype=dtype).order(*batch, *rows, *columns)


@op("GroupedMatMul")
def grouped_matmul(x, weights, ids, bias=None, *, trans_b=0):
    weights = weights.named("group", *["depth", "column"][:: -1 if trans_b else 1])
    ids = ids.named("row", "choice")
    y = dot(x.named("row", "depth"), weights.gather(ids, "group"), "depth")
    return y if bias is None else y + bias.named("group", "column").gather(ids, "group")


@op("Gemm")
def gemm(a, b, c=None, *, alpha=1.0, beta=1.0, trans_a=0, trans_b=0):
    depth = a.names[-2 if trans_a and len(a.dims) > 1 else -1]
    b = b.named("column", depth) if trans_b else b.named(depth, "column")
    product = positional(alpha * dot(a, b, depth))
    return product if c is None or beta == 0 else broadcasting(operator.add)(product, beta * c)


@op("Einsum")
def einsum(*operands, equation):
    terms, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        result = "." * 3 * ("..." in terms) + "".join(sorted(c for c in terms if c.isalpha() and terms.count(c) == 1))
    factors, spread = [], []
    for term, x in zip(terms.split(","), operands, strict=True):
        hidden = [f"e{i}" for i in reversed(range(len(x.dims) - len(term.replace("...", ""))))]
        spread = max(spread, hidden, key=len)
        letters = letters_of(term, hidden)
        x = x.named(*(f"{letter}_again" if letter in letters[:i] else letter for i, letter in enumerate(letters)))
        for name in (name for name in x.names if name.endswith("_again")):
            x = x.gather(iota(name.removesuffix("_again"), x.dims[name]), name)
        factors.append(x)
    kept = letters_of(result, spread)
    *others, last = factors
    if others:
        first = functools.reduce(dot, others)
        last = dot(first, last, *(name for name in first.names if name in last.dims and name not in kept))
    return last.sum(*(name for name in last.names if name not in kept)).order(*kept)


def letters_of(term, hidden):
    before, dots, after = term.partition("...")
    return [*before, *(hidden if dots else []), *after]


@op("Det")
def determinant(x):
    row, column = x.names[-2:]

    def minor(first, columns):
        picks = [x.at(row, first).at(column, i) for i in columns]
        if len(picks) == 1:
            return picks[0]
        terms = ((-1) ** i * pick * minor(first + 1, columns[:i] + columns[i + 1 :]) for i, pick in enumerate(picks))
        return functools.reduce(operator.add, terms)

    return minor(0, list(range(x.shape[-1])))
