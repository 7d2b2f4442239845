"""Constants, and ops that only move elements about."""

import itertools
import math

import numpy as np
from adapter import Static, clamp, dtype_of, fitted, modulo, op, reshaped, stretched_dims, with_elements, without
from value import DTYPES, Value, axes, concat, constant, full, iota, record, stack, where


def dims_of(shape):
    return dict(zip(axes(len(shape)), shape, strict=True))


@op("Identity")
def identity(x):
    return x


@op("Constant")
def constant_op(**attributes):
    [(name, elements)] = attributes.items()
    array = np.asarray(elements, np.float32 if "float" in name else None)
    return with_elements(constant(array), array)


@op("ConstantOfShape")
def constant_of_shape(shape: Static, *, value=None):
    value = np.zeros(1, np.float32) if value is None else value
    return full(value.item(), DTYPES[value.dtype], **dims_of(shape))


def extent(name, size):
    return record("extent", dims=[[name, size]]).cast("i64")


@op("Shape")
def shape_op(x, *, start=0, end=None):
    extents = [extent(*dim) for dim in list(x.dims.items())[start:end]]
    listed = stack("axis", extents) if extents else full(0, "i64", axis=0)
    return with_elements(listed, np.array(x.shape[start:end], np.int64))


@op("Size")
def size_op(x):
    return with_elements(extent("elements", x.size), np.array(x.size, np.int64))


@op("Range")
def range_op(start, limit, delta):
    first, last, step = (float(x.known().item()) for x in (start, limit, delta))
    steps = iota("step", max(math.ceil((last - first) / step), 0), start.dtype)
    return without(start, *start.names) + steps * without(delta, *delta.names)


@op("EyeLike")
def eye_like(x, *, dtype=None, k=0):
    is_one = iota("row", x.shape[0]) + k == iota("column", x.shape[1])
    return is_one.cast(x.dtype if dtype is None else dtype_of(dtype))


@op("Trilu")
def trilu(x, k=0, *, upper=1):
    row, column = (iota(name, x.dims[name], "i64") for name in x.names[-2:])
    return where(column - row >= k if upper else column - row <= k, x, 0).order(*x.names)


@op("Reshape")
def reshape(x, shape: Static, *, allowzero=0):
    shape = [x.shape[i] if size == 0 and not allowzero else size for i, size in enumerate(shape)]
    return reshaped(x, [x.size // -math.prod(shape) if size == -1 else size for size in shape])


@op("Flatten")
def flatten(x, *, axis=1):
    return x.merge("rows", *x.names[:axis]).merge("columns", *x.names[axis:]).order("rows", "columns")


@op("Squeeze")
def squeeze(x, axes: Static = None):
    return fitted(x, {}) if axes is None else without(x, *(x.names[axis] for axis in axes))


@op("Unsqueeze")
def unsqueeze(x, axes: Static):
    axes = np.ravel(axes)
    rank, old = len(x.dims) + len(axes), iter(x.names)
    names = [f"new{i}" if i in axes % rank else next(old) for i in range(rank)]
    return x.broadcast(**dict.fromkeys(names, 1)).order(*names)


@op("Transpose")
def transpose(x, *, perm=None):
    return x.order(*(x.names[::-1] if perm is None else [x.names[axis] for axis in perm]))


@op("Expand")
def expand(x, shape: Static):
    dims = stretched_dims([x, Value(0, x.dtype, dims_of(shape))])
    return fitted(x, dims).broadcast(**dims).order(*axes(len(dims)))


@op("Tile")
def tile(x, repeats: Static):
    for name, count in zip(x.names, repeats, strict=True):
        x = x.broadcast(copy=count).rename(name, "within").merge(name, "copy", "within")
    return x


@op("Concat")
def concat_op(*parts, axis):
    return concat(parts[0].names[axis], parts)


@op("Split")
def split(x, sizes: Static = None, *, outputs, axis=0, num_outputs=None):
    total = x.shape[axis]
    each = math.ceil(total / outputs)
    sizes = sizes or [min(each, total - i * each) for i in range(outputs)]
    ends = itertools.accumulate(sizes)
    return [x.slice(x.names[axis], end - size, size) for end, size in zip(ends, sizes, strict=True)]


def take(x, name, positions):
    """The elements at a Python range."""
    if positions.step == 1:
        return x.slice(name, positions.start, len(positions))
    return x.gather(iota(name, len(positions)) * positions.step + positions.start, name)


@op("Slice")
def slice_op(x, starts: Static, ends: Static, axes: Static = None, steps: Static = None):
    for axis, start, end, step in zip(axes or range(len(starts)), starts, ends, steps or [1] * len(ends), strict=True):
        x = take(x, x.names[axis], range(x.shape[axis])[start:end:step])
    return x


def padded(x, name, before, after, fill):
    """With a number or a scalar. A negative amount cuts."""
    fill = fitted(fill, {}) if isinstance(fill, Value) else full(fill, x.dtype)
    first, last = ([fill.broadcast(**x.dims | {name: amount})] if amount > 0 else [] for amount in (before, after))
    x = concat(name, [*first, x, *last])
    return take(x, name, range(max(-before, 0), x.dims[name] - max(-after, 0)))


@op("Pad")
def pad(x, pads: Static, fill=None, axes: Static = None, *, mode="constant"):
    count = len(pads) // 2
    for axis, before, after in zip(axes or range(count), pads[:count], pads[count:], strict=True):
        name, size = x.names[axis], x.shape[axis]
        if before == after == 0:
            continue
        if mode == "constant":
            x = padded(x, name, before, after, 0 if fill is None else fill)
            continue
        x = padded(x, name, min(before, 0), min(after, 0), 0)
        before, size, after = max(before, 0), x.dims[name], max(after, 0)
        place = iota(name, before + size + after) - before
        if mode == "reflect":
            place = size - 1 - abs(modulo(place, 2 * size - 2) - (size - 1))
        x = x.gather(modulo(place, size) if mode == "wrap" else clamp(place, 0, size - 1), name)
    return x


@op("CenterCropPad")
def center_crop_pad(x, shape: Static, *, axes=None):
    for axis, size in zip(axes or range(len(shape)), shape, strict=True):
        growth = size - x.shape[axis]
        x = padded(x, x.names[axis], int(growth / 2), growth - int(growth / 2), 0)
    return x


@op("DepthToSpace")
def depth_to_space(x, *, blocksize, mode="DCR"):
    block, depth = {"dy": blocksize, "dx": blocksize}, {"depth": x.shape[1] // blocksize**2}
    x = x.named("n", "c", "y", "x").split("c", **(block | depth if mode == "DCR" else depth | block))
    return x.merge("height", "y", "dy").merge("width", "x", "dx").order("n", "depth", "height", "width")


@op("SpaceToDepth")
def space_to_depth(x, *, blocksize, mode="DCR"):
    rows, columns = (size // blocksize for size in x.shape[2:])
    x = x.named("n", "c", "height", "width").split("height", y=rows, dy=blocksize)
    parts = ["dy", "dx", "c"] if mode == "DCR" else ["c", "dy", "dx"]
    return x.split("width", x=columns, dx=blocksize).merge("depth", *parts).order("n", "depth", "y", "x")
