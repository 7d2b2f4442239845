"""Gathers, scatters and other choices by index."""

import functools
import math
import operator

import numpy as np
from adapter import Static, floor_divide, from_start, op
from value import constant, full, iota, maximum, minimum, scan, where

from .shapes import take


def numbered(prefix, count):
    return [f"{prefix}{i}" for i in range(count)]


@op("Gather")
def gather(x, ids, *, axis=0):
    ids = ids.named(*numbered("id", len(ids.dims)))
    return x.gather(from_start(ids, x.shape[axis]), x.names[axis])


@op("ArrayFeatureExtractor")
def array_feature_extractor(x, ids):
    return gather(x, ids, axis=-1)


@op("GatherElements")
def gather_elements(x, ids, *, axis=0):
    along = x.names[axis]
    for name, size in ids.dims.items():
        x = x if name == along else take(x, name, range(size))
    return x.gather(from_start(ids, x.shape[axis]), along).order(*ids.names)


def flat_index(ids, sizes):
    """From indices along the axis `part` into axes of these sizes."""
    parts = (from_start(ids.at("part", i), size) * math.prod(sizes[i + 1 :]) for i, size in enumerate(sizes))
    return functools.reduce(operator.add, parts)


@op("GatherND")
def gather_nd(x, ids, *, batch_dims=0):
    indexed = slice(batch_dims, batch_dims + ids.shape[-1])
    ids = ids.named(*x.names[:batch_dims], *numbered("id", len(ids.dims) - batch_dims - 1), "part")
    return x.merge("flat", *x.names[indexed]).gather(flat_index(ids, x.shape[indexed]), "flat")


def scattered(base, ids, updates, name, reduction):
    """The ids have the axis `update`."""
    if reduction in ("none", "add"):
        return base.scatter(ids, updates, name, "scatter" if reduction == "none" else "scatter_add")
    if reduction == "mean":
        ones = (full(1, x.dtype, **x.dims) for x in (base, updates))
        total, count = (scattered(first, ids, terms, name, "add") for first, terms in [(base, updates), ones])
        return total / count if base.is_float else floor_divide(total, count)
    combine = {"mul": operator.mul, "max": maximum, "min": minimum}[reduction]

    def apply(carries, xs):
        [result], [index, update] = carries, xs
        return [result.scatter(index, combine(result.gather(index, name), update), name)], []

    return scan("update", [base], [ids, updates], apply)[0][0]


@op("Scatter", "ScatterElements")
def scatter_elements(x, ids, updates, *, axis=0, reduction="none"):
    along, start = x.names[axis], full(0, "i32")
    ids, updates = (tensor.rename(along, "update") for tensor in (from_start(ids, x.shape[axis]), updates))

    # The ids may cover only a corner of the other axes.
    def within(part, names):
        if not names:
            return scattered(part, ids, updates, along, reduction)
        return part.write(within(part.slice(names[0], 0, ids.dims[names[0]]), names[1:]), names[0], start)

    return within(x, [name for name in x.names if name != along and ids.dims[name] != x.dims[name]])


@op("ScatterND")
def scatter_nd(x, ids, updates, *, reduction="none"):
    indexed, lead = dict(list(x.dims.items())[: ids.shape[-1]]), numbered("id", len(ids.dims) - 1)
    ids = flat_index(ids.named(*lead, "part"), list(indexed.values())).merge("update", *lead)
    updates = updates.named(*lead, *x.names[len(indexed) :]).merge("update", *lead)
    return scattered(x.merge("flat", *indexed), ids, updates, "flat", reduction).split("flat", **indexed)


@op("TensorScatter")
def tensor_scatter(cache, update, starts=None, *, axis=-2, mode="linear"):
    along = cache.names[axis]
    starts = full(0, "i32") if starts is None else starts.named(cache.names[0]).cast("i32")
    if mode == "linear":
        return cache.write(update, along, starts)
    places = (starts + iota("update", update.shape[axis])) % cache.shape[axis]
    return cache.scatter(places, update.rename(along, "update"), along)


@op("OneHot")
def one_hot(ids, depth: Static, values, *, axis=-1):
    names, depth, values = ids.names, int(np.ravel(depth)[0]), values.named("choice")
    names.insert(axis % (len(names) + 1), "class")
    is_hot = from_start(ids.cast("i64"), depth) == iota("class", depth, "i64")
    return values.gather(is_hot.cast("i32"), "choice").order(*names)


@op("ReverseSequence")
def reverse_sequence(x, lengths, *, batch_axis=1, time_axis=0):
    time, lengths = iota(x.names[time_axis], x.shape[time_axis], "i64"), lengths.named(x.names[batch_axis])
    return x.gather(where(time < lengths, lengths - 1 - time, time), x.names[time_axis]).order(*x.names)


@op("TopK")
def top_k(x, k: Static, *, axis=-1, largest=1, sorted=1):
    ids = (x if largest else -x).top_k(x.names[axis], best=k[0])
    return x.gather(ids, x.names[axis]).order(*ids.names), ids.cast("i64")


@op("TfIdfVectorizer")
def tf_idf(x, *, mode, min_gram_length, max_gram_length, max_skip_count, ngram_counts, ngram_indexes, pool_int64s):
    assert mode == "TF"
    rows, length, seen = x.names[:-1], x.shape[-1], 0
    x = x.named(*rows, "place").cast("i64")
    counts = full(0, "f32", **{name: x.dims[name] for name in rows}, slot=max(ngram_indexes) + 1)
    for n, pool in enumerate(np.split(np.array(pool_int64s), ngram_counts[1:]), 1):
        grams = constant(pool.reshape(-1, n)).named("gram", "word")
        slots = constant(np.array(ngram_indexes[seen : seen + len(pool) // n], np.int64)).named("gram")
        seen += len(pool) // n
        for gap in range(1, max_skip_count + 2 if n > 1 else 2) if min_gram_length <= n <= max_gram_length else []:
            places = iota("start", max(length - gap * (n - 1), 0)) + gap * iota("word", n)
            matches = (x.gather(places, "place") == grams).min("word")
            counts = counts.scatter(slots, matches.cast("f32").sum("start"), "slot", "scatter_add")
    return counts


@op("TreeEnsemble")
def tree_ensemble(
    x, *, n_targets, tree_roots, leaf_targetids, leaf_weights, aggregate_function, post_transform, **nodes
):
    assert (aggregate_function, post_transform) == (1, 0)
    tests = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
    members = nodes.get("membership_values", np.zeros(0))
    sets = iter(np.split(members, np.flatnonzero(np.isnan(members)) + 1))
    x, goes_left = x.named("row", "feature"), []
    for feature, mode, split in zip(*(nodes[f"nodes_{key}"] for key in ("featureids", "modes", "splits")), strict=True):
        column = x.at("feature", feature)
        is_member = mode == len(tests)
        goes_left.append((column == constant(next(sets))).max("a0") if is_member else tests[mode](column, float(split)))

    def branch(node, side):
        child = nodes[f"nodes_{side}nodeids"][node]
        if not nodes[f"nodes_{side}leafs"][node]:
            return tree(child)
        return (iota("target", n_targets) == leaf_targetids[child]).cast(x.dtype) * float(leaf_weights[child])

    def tree(node):
        return where(goes_left[node], branch(node, "true"), branch(node, "false"))

    return functools.reduce(operator.add, map(tree, tree_roots)).order("row", "target")
