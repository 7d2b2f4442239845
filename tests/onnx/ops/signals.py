"""Fourier transforms, as dots with sines and cosines, and their windows."""

import math

from adapter import OPS, Static, op
from value import dot, full, iota, maximum, stack, where


def tapering(*weights):
    def apply(size: Static, *, periodic=1):
        angle = iota("place", size, "f64") * (2 * math.pi / (size if periodic else size - 1))
        return sum((-1) ** k * weight * (k * angle).cos() for k, weight in enumerate(weights)).cast("f32")

    return apply


OPS.update(HannWindow=tapering(0.5, 0.5), BlackmanWindow=tapering(0.42, 0.5, 0.08))


@op("HammingWindow")
def hamming_window(size: Static, *, version, alpha=0.54, beta=0.46, **options):
    return tapering(*((25 / 46, 21 / 46) if version == 17 else (alpha, beta)))(size, **options)


def transformed(x, name, length, count, sign):
    """`count` terms of the transform of that length, in f64. The axis `part` has the real and any imaginary parts."""
    x = x.cast("f64").rename(name, "time")
    turns = iota("time", x.dims["time"]) * iota(name, count) % length
    angle = turns.cast("f64") * (sign * 2 * math.pi / length)
    sums = [[dot(x.at("part", i), wave, "time") for wave in (angle.cos(), angle.sin())] for i in range(x.dims["part"])]
    (real, imaginary), (turned_cos, turned_sin) = [*sums, [0, 0]][:2]
    return stack("part", [real - turned_sin, imaginary + turned_cos])


@op("DFT")
def dft(x, length: Static = None, along: Static = -2, *, version, axis=1, inverse=0, onesided=0):
    x = x.rename(x.names[-1], "part")
    name = x.names[along if version >= 20 else axis]
    size = x.dims[name]
    if inverse and onesided:
        length, term = length or 2 * (size - 1), iota(name, size)
        mirrored = x * where((term == 0) | (2 * term == length), 1.0, 2.0)
        y = transformed(mirrored, name, length, length, 1).slice("part", 0, 1)
    else:
        length = length or size
        y = transformed(x, name, length, length // 2 + 1 if onesided else length, 1 if inverse else -1)
    return (y / length if inverse else y).cast(x.dtype).order(*x.names)


@op("STFT")
def stft(x, step: Static, taper=None, length: Static = None, *, onesided=1):
    length = length or taper.size
    frames = x.named("batch", "frame", "part").window("frame", step, term=length)
    frames = frames if taper is None else frames * taper.named("term")
    y = transformed(frames, "term", length, length // 2 + 1 if onesided else length, -1)
    return y.cast(x.dtype).order("batch", "frame", "term", "part")


@op("MelWeightMatrix")
def mel_weights(bins: Static, length: Static, rate, lowest, highest):
    low, high = ((hertz.cast("f64") / 700).log1p() for hertz in (lowest, highest))
    hertz = 700 * ((low + iota("bin", bins + 2, "f64") * (high - low) / (bins + 2)).exp() - 1)
    edges = (hertz * (length + 1) / rate.cast("f64")).floor()
    left, centre, right = (edges.slice("bin", i, bins) for i in range(3))
    term = iota("term", length // 2 + 1, "f64")
    slope = where(term < centre, (term - left) / maximum(centre - left, 1), (right - term) / maximum(right - centre, 1))
    return where(term == centre, full(1, "f64"), slope.relu()).cast("f32").order("term", "bin")
