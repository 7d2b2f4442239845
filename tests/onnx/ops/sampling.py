"""Ops that read between the elements of a tensor."""

import math

from adapter import Static, ceil, clamp, modulo, op
from value import dot, full, iota, maximum, stack, where

from .windows import biased, names_of, slides_of, taps_of

RADIUS = {"linear": 1, "cubic": 2}


def neighbours(place, tap, mode, cubic_a=-0.75, stretch=1.0):
    """The indices around a place, and their weights, along the new axis `tap`. `stretch` widens the filter."""
    reach = math.ceil(RADIUS[mode] * stretch)
    ids = place.floor() + (iota(tap, 2 * reach, place.dtype) + (1 - reach))
    t = abs(ids - place) / stretch
    if mode == "linear":
        return ids.cast("i32"), (1 - t).relu()
    near, far = ((cubic_a + 2) * t - (cubic_a + 3)) * t * t + 1, cubic_a * (((t - 5) * t + 8) * t - 4)
    return ids.cast("i32"), where(t <= 1, near, where(t < 2, far, 0))


def is_inside(ids, size):
    return (ids >= 0) & (ids < size)


def picked(x, ids, name):
    return x.gather(clamp(ids, 0, x.dims[name] - 1), name)


def origin(mode, place, size, scale, count, low, high):
    """Where along the input the element at `place` of a resized axis comes from."""
    length = scale * size
    if mode == "asymmetric":
        return place / scale
    if mode == "align_corners":
        return place * (0 if count == 1 else (size - 1) / (count - 1))
    if mode == "tf_crop_and_resize":
        return (size - 1) * (low + (high - low) * (place * 0 + 0.5 if length == 1 else place / (length - 1)))
    if mode == "pytorch_half_pixel" and length == 1:
        return place * 0
    return (place + 0.5) / scale - 0.5 + (size / 2 * (1 - count / length) if mode == "half_pixel_symmetric" else 0)


NEAREST = {
    "floor": lambda x: x.floor(),
    "ceil": ceil,
    "round_prefer_floor": lambda x: ceil(x - 0.5),
    "round_prefer_ceil": lambda x: (x + 0.5).floor(),
}


@op("Resize")
def resize(
    x, region=None, scales: Static = None, sizes: Static = None, *,
    axes=None, mode="nearest", nearest_mode="round_prefer_floor", coordinate_transformation_mode="half_pixel",
    antialias=0, cubic_coeff_a=-0.75, exclude_outside=0, extrapolation_value=0.0, keep_aspect_ratio_policy="stretch",
):  # fmt: skip
    all_names, names = x.names, [x.names[axis] for axis in axes or range(len(x.dims))]
    if sizes:
        scales = [size / x.dims[name] for name, size in zip(names, sizes, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            scales = [(min if keep_aspect_ratio_policy == "not_larger" else max)(scales)] * len(names)
        sizes = [math.floor(scale * x.dims[name] + 0.5) for name, scale in zip(names, scales, strict=True)]
    is_outside = full(False, "bool")
    for i, (name, scale) in enumerate(zip(names, scales, strict=True)):
        size = x.dims[name]
        count = sizes[i] if sizes else math.floor(scale * size)
        ends = [None] * 2 if region is None else [region.at("a0", j).cast("f64") for j in (i, i + len(names))]
        place = origin(coordinate_transformation_mode, iota(name, count, "f64"), size, scale, count, *ends)
        if coordinate_transformation_mode == "tf_crop_and_resize":
            is_outside |= (place < 0) | (place > size - 1)
        elif scale == 1:
            continue
        if mode == "nearest":
            x = picked(x, NEAREST[nearest_mode](place).cast("i32"), name)
            continue
        ids, weights = neighbours(place, "tap", mode, cubic_coeff_a, max(1 / scale, 1) if antialias else 1)
        weights = where(is_inside(ids, size), weights, 0) if exclude_outside else weights
        x = dot(picked(x, ids, name), (weights / weights.sum("tap")).cast(x.dtype), "tap")
    return where(is_outside, extrapolation_value, x).order(*all_names)


@op("Upsample")
def upsample(x, scales: Static, *, mode):
    return resize(x, None, scales, mode=mode, nearest_mode="floor", coordinate_transformation_mode="asymmetric")


@op("AffineGrid")
def affine_grid(theta, size: Static, *, align_corners=0):
    dims = {f"s{i}": count for i, count in enumerate(size[2:])}
    places = [iota(name, count, theta.dtype) for name, count in dims.items()]
    places = [2 * x / (x.size - 1) - 1 if align_corners else (2 * x + 1) / x.size - 1 for x in places]
    points = stack("from", [*reversed(places), full(1, theta.dtype)])
    return dot(theta.named("n", "to", "from"), points, "from").order("n", *dims, "to")


def interpolated(x, taps):
    """`taps` has for each axis of x the indices and their weights, along an axis `tap_` and its name."""
    for name, (ids, _) in taps.items():
        x = picked(x, ids, name)
    for name, (_, weights) in taps.items():
        x = dot(x, weights, f"tap_{name}")
    return x


def or_zeros(ids, weights, size):
    return ids, where(is_inside(ids, size), weights, 0)


def reflected(place, low, high):
    return high - abs(modulo(place - low, int(2 * (high - low))) - (high - low))


@op("GridSample")
def grid_sample(x, grid, *, mode="linear", padding_mode="zeros", align_corners=0):
    spatial, outer = x.names[2:], [f"s{i}" for i in range(len(grid.dims) - 2)]
    x, grid, taps = x.named("n", "c", *spatial), grid.named("n", *outer, "along"), {}
    for i, name in enumerate(reversed(spatial)):
        size, margin = x.dims[name], 0 if align_corners else 0.5
        place = (grid.at("along", i) + 1) / 2 * (size - 1 + 2 * margin) - margin
        if padding_mode == "border" and mode != "cubic":
            place = clamp(place, 0, size - 1)
        if mode == "nearest":
            ids = place.round().cast("i32").broadcast(**{f"tap_{name}": 1})
            weights = full(1, x.dtype, **ids.dims)
        else:
            ids, weights = neighbours(place, f"tap_{name}", mode)
        if padding_mode == "reflection":
            ids = reflected(ids.cast(x.dtype), -margin, size - 1 + margin).cast("i32")
        taps[name] = or_zeros(ids, weights, size) if padding_mode == "zeros" else (ids, weights)
    return interpolated(x, taps).order("n", "c", *outer)


@op("RoiAlign")
def roi_align(
    x, boxes, batches, *,
    output_height, output_width, sampling_ratio, spatial_scale, coordinate_transformation_mode, mode="avg",
):  # fmt: skip
    is_centred = coordinate_transformation_mode == "half_pixel"
    x, taps = x.named("n", "c", "y", "x").gather(batches.named("box"), "n"), {}
    boxes = boxes.named("box", "side") * spatial_scale - 0.5 * is_centred
    for side, (name, bins) in enumerate([("x", output_width), ("y", output_height)]):
        start, size = boxes.at("side", side), x.dims[name]
        length = boxes.at("side", side + 2) - start
        samples = (
            iota(f"bin_{name}", bins, "f32") + (iota(f"sample_{name}", sampling_ratio, "f32") + 0.5) / sampling_ratio
        )
        place = start + samples * (length if is_centred else maximum(length, 1)) / bins
        ids, weights = neighbours(clamp(place, 0, size - 1), f"tap_{name}", "linear")
        taps[name] = ids, where((place < -1) | (place > size), 0, weights)
    if mode == "avg":
        y = interpolated(x, taps).mean("sample_y", "sample_x")
    else:
        terms = picked(picked(x, taps["x"][0], "x"), taps["y"][0], "y") * taps["x"][1] * taps["y"][1]
        y = terms.max("sample_y", "sample_x", "tap_y", "tap_x")
    return y.order("box", "c", "bin_y", "bin_x")


@op("DeformConv")
def deform_conv(x, w, offsets, bias=None, mask=None, *, offset_group=1, **geometry):
    slides = slides_of(x.shape[2:], **geometry)
    names, kernel = names_of(slides), {slide.tap: slide.taps for slide in slides}
    sources, members = [f"from_{name}" for name in names], {"group": offset_group, "input": x.shape[1] // offset_group}
    offsets = offsets.named("n", "rows", *names).split("rows", group=offset_group, **kernel, along=len(slides))
    taps = {}
    for i, (slide, source) in enumerate(zip(slides, sources, strict=True)):
        place = iota(slide.name, slide.count()) * slide.stride + iota(slide.tap, slide.taps) * slide.dilation
        place = offsets.at("along", i) + (place - slide.before).cast(x.dtype)
        taps[source] = or_zeros(*neighbours(place, f"tap_{source}", "linear"), slide.size)
    columns = interpolated(x.named("n", "c", *sources).split("c", **members), taps)
    if mask is not None:
        columns *= mask.named("n", "rows", *names).split("rows", group=offset_group, **kernel)
    w = w.named("m", "c", *taps_of(slides)).split("c", **members)
    return biased(dot(columns, w, *members, *kernel).order("n", "m", *names), bias)
