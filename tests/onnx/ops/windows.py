"""Convolutions and pools, as dots and reductions of windows. Their transposes are gradients."""

import dataclasses
import math

from adapter import Static, op, without
from value import concat, dot, full, grad, iota

from .reductions import restored
from .shapes import padded


@dataclasses.dataclass
class Slide:
    """How a kernel moves along one axis."""

    name: str
    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def tap(self):
        return f"tap_{self.name}"

    @property
    def span(self):
        return (self.taps - 1) * self.dilation + 1

    def count(self, rounded=math.floor):
        """No window starts in the padding at the end."""
        count = rounded((self.before + self.size + self.after - self.span) / self.stride) + 1
        return count - (rounded is math.ceil and (count - 1) * self.stride >= self.before + self.size)

    def pad_by(self, total, auto_pad):
        self.before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        self.after = total - self.before

    def windows(self, x, fill, rounded=math.floor):
        after = max(self.after, (self.count(rounded) - 1) * self.stride + self.span - self.before - self.size)
        return x.window(self.name, self.stride, self.before, after, self.dilation, fill, **{self.tap: self.taps})


def slides_of(sizes, kernel_shape, auto_pad="NOTSET", pads=None, strides=None, dilations=None):
    rank = len(sizes)
    ones, pads = [1] * rank, pads or [0] * 2 * rank
    columns = zip(sizes, kernel_shape, strides or ones, dilations or ones, pads[:rank], pads[rank:], strict=True)
    slides = [Slide(f"s{i}", *column) for i, column in enumerate(columns)]
    for slide in slides if auto_pad.startswith("SAME") else []:
        covered = (math.ceil(slide.size / slide.stride) - 1) * slide.stride + slide.span
        slide.pad_by(max(covered - slide.size, 0), auto_pad)
    return slides


def names_of(slides):
    return [slide.name for slide in slides]


def taps_of(slides):
    return [slide.tap for slide in slides]


def windows_of(x, slides, fill=0, rounded=math.floor):
    for slide in slides:
        x = slide.windows(x, fill, rounded)
    return x


def convolved(x, w, slides, group):
    x = x.named("n", "c", *names_of(slides)).split("c", group=group, input=w.shape[1])
    w = w.named("m", "input", *taps_of(slides)).split("m", group=group, output=w.shape[0] // group)
    y = dot(windows_of(x, slides), w, "input", *taps_of(slides))
    return y.merge("c", "group", "output").order("n", "c", *names_of(slides))


def biased(y, bias):
    return y if bias is None else y + bias.named(y.names[1]).cast(y.dtype)


@op("Conv")
def conv(x, w, bias=None, *, group=1, kernel_shape=None, **geometry):
    return biased(convolved(x, w, slides_of(x.shape[2:], w.shape[2:], **geometry), group), bias)


def transposed(forward, y, shape):
    """Applies to y the transpose of a linear function on tensors of this shape."""
    zeros = full(0, y.dtype, **{f"z{i}": size for i, size in enumerate(shape)})
    result = forward(zeros)
    return grad(dot(result, y.named(*result.names), *result.names), zeros)


@op("ConvTranspose")
def conv_transpose(
    y,
    w,
    bias=None,
    *,
    group=1,
    kernel_shape=None,
    auto_pad="NOTSET",
    output_padding=None,
    output_shape=None,
    **geometry,
):
    slides = slides_of(y.shape[2:], w.shape[2:], **geometry)
    for i, slide in enumerate(slides):
        whole = (slide.size - 1) * slide.stride + slide.span + (output_padding[i] if output_padding else 0)
        if output_shape or auto_pad.startswith("SAME"):
            excess = whole - (output_shape[i] if output_shape else slide.size * slide.stride)
            slide.pad_by(max(excess, 0), auto_pad)
            whole -= min(excess, 0)
        slide.size = whole - slide.before - slide.after
    shape = [y.shape[0], w.shape[1] * group, *(slide.size for slide in slides)]
    return biased(transposed(lambda x: convolved(x, w, slides, group), y, shape), bias)


@op("Col2Im")
def col2im(columns, image_shape: Static, block_shape: Static, **geometry):
    slides = slides_of(image_shape, block_shape, **geometry)

    def unfold(x):
        x = windows_of(x.named("n", "c", *names_of(slides)), slides).merge("rows", "c", *taps_of(slides))
        return x.merge("columns", *names_of(slides)).order("n", "rows", "columns")

    return transposed(unfold, columns, [columns.shape[0], columns.shape[1] // math.prod(block_shape), *image_shape])


@op("CausalConvWithState")
def causal_conv(x, w, bias=None, past=None, *, activation="none", dilation=1):
    taps, time = w.shape[2], x.names[2]
    kept = (taps - 1) * dilation
    whole = padded(x, time, kept, 0, 0) if past is None else concat(time, [past, x])
    state = whole.slice(time, x.shape[2], kept)
    # Axle refuses an axis that is too short for any window.
    if x.size == 0:
        return x, state
    w = without(w.named(x.names[1], "one", "tap"), "one")
    y = biased(dot(whole.window(time, dilation=dilation, tap=taps), w, "tap", dtype="f32"), bias)
    return (y if activation == "none" else y.swish()).cast(x.dtype), state


def pooling(function):
    """Makes an op of function(x, slides, a way to take windows, attributes...)."""

    def apply(x, *, kernel_shape, ceil_mode=0, auto_pad="NOTSET", pads=None, strides=None, dilations=None, **options):
        slides = slides_of(x.shape[2:], kernel_shape, auto_pad, pads, strides, dilations)

        def windows(y, fill=0):
            return windows_of(y, slides, fill, math.ceil if ceil_mode else math.floor)

        return function(x.named("n", "c", *names_of(slides)), slides, windows, **options)

    return apply


@op("MaxPool")
@pooling
def max_pool(x, slides, windows, *, storage_order=0):
    taps = windows(x, -math.inf if x.is_float else {"i8": -128, "u8": 0}[x.dtype]).merge("tap", *taps_of(slides))
    spatial = names_of(slides)[:: -1 if storage_order else 1]
    places = iota("place", x.size, "i64").split("place", **{name: x.dims[name] for name in ["n", "c", *spatial]})
    best = windows(places).merge("tap", *taps_of(slides)).gather(taps.argmax("tap"), "tap")
    return taps.max("tap"), best.order(*x.names)


@op("AveragePool")
@pooling
def average_pool(x, slides, windows, *, count_include_pad=0):
    if count_include_pad:
        return windows(x).mean(*taps_of(slides))
    ones = full(1, x.dtype, **{slide.name: slide.size for slide in slides})
    return windows(x).sum(*taps_of(slides)) / windows(ones).sum(*taps_of(slides))


@op("LpPool")
@pooling
def lp_pool(x, slides, windows, *, p=2):
    return windows(abs(x) ** p).sum(*taps_of(slides)) ** (1 / p)


@op("GlobalAveragePool")
def global_average_pool(x):
    return restored(x.mean(*x.names[2:]), x, True)


@op("GlobalMaxPool")
def global_max_pool(x):
    return restored(x.max(*x.names[2:]), x, True)


@op("GlobalLpPool")
def global_lp_pool(x, *, p=2):
    return restored((abs(x) ** p).sum(*x.names[2:]) ** (1 / p), x, True)


@op("MaxUnpool")
def max_unpool(x, places, output_shape: Static = None, **geometry):
    slides = slides_of(x.shape[2:], **geometry)
    sizes = [(slide.size - 1) * slide.stride + slide.span - slide.before - slide.after for slide in slides]
    dims = dict(zip(x.names, output_shape or [*x.shape[:2], *sizes], strict=True))
    return full(0, x.dtype, place=math.prod(dims.values())).scatter(places, x, "place").split("place", **dims)


@op("LRN")
def local_response_norm(x, *, size, alpha=1e-4, beta=0.75, bias=1.0):
    slide = Slide(x.names[1], x.shape[1], size, 1, 1, (size - 1) // 2, size // 2)
    wide = x.cast("f64" if x.dtype == "f64" else "f32")
    return (wide / (bias + alpha / size * slide.windows(wide * wide, 0).sum(slide.tap)) ** beta).cast(x.dtype)
