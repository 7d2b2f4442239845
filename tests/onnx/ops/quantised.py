"""Ops on integer levels with a scale and a zero point."""

import numpy as np
from adapter import Static, broadcasting, clamp, op, positional
from value import constant, iota, maximum, minimum, where

from .reductions import matmul
from .shapes import padded
from .windows import conv

LEVELS = {"u8": (0, 255), "i8": (-128, 127)}


def spread(parameter, x, axis, block_size):
    """A parameter is one number, one for each position along the axis, or one for each block of positions."""
    name = x.names[axis % len(x.dims)]
    if block_size:
        return parameter.gather(iota(name, x.dims[name]) / block_size, name)
    return parameter.merge("one", *parameter.names).at("one", 0) if parameter.size == 1 else parameter.named(name)


@op("QuantizeLinear")
def quantise(x, scale, zero, *, axis=1, block_size=0):
    levels = (x / spread(scale, x, axis, block_size).cast(x.dtype)).round()
    return clamp(levels + spread(zero, x, axis, block_size).cast(x.dtype), *LEVELS[zero.dtype]).cast(zero.dtype)


@op("DequantizeLinear")
def dequantise(x, scale, zero, *, axis=1, block_size=0):
    levels = x.cast("i32") - spread(zero, x, axis, block_size).cast("i32")
    return levels.cast(scale.dtype) * spread(scale, x, axis, block_size)


@op("DynamicQuantizeLinear")
def quantise_dynamically(x):
    low, high = minimum(x.min(*x.names), 0), maximum(x.max(*x.names), 0)
    scale = where(high == low, 1, (high - low) / 255)
    zero = clamp(-low / scale, 0, 255).round().cast("u8")
    return quantise(x, scale, zero), scale, zero


def centred(x, zero, axis):
    return x.cast("i32") if zero is None else x.cast("i32") - spread(zero, x, axis, 0).cast("i32")


@op("MatMulInteger")
def matmul_integer(a, b, a_zero=None, b_zero=None):
    return matmul(centred(a, a_zero, -2), centred(b, b_zero, -1))


@op("ConvInteger")
def conv_integer(x, w, x_zero=None, w_zero=None, **attributes):
    return conv(centred(x, x_zero, 1), centred(w, w_zero, 0), **attributes)


def requantised(product):
    def apply(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero, **attributes):
        sums = positional(product(a, b, a_zero, b_zero, **attributes)).cast("f32")
        step = broadcasting(lambda *scales: scales[0] / scales[1] / scales[2])
        return quantise(sums, step(*(x.cast("f32") for x in (scale, a_scale, b_scale))), zero)

    return apply


op("QLinearMatMul")(requantised(matmul_integer))
op("QLinearConv")(requantised(conv_integer))


def regrouped(digits, base, count, new_base, new_count):
    """Reads each `count` digits along `place` as a number, the least first, and spells that in another base."""

    def powers(base, count):
        return constant(base ** np.arange(count)).named("digit")

    numbers = -(-digits.dims["place"] // count)
    digits = padded(digits, "place", 0, numbers * count - digits.dims["place"], 0)
    totals = (digits.split("place", number=numbers, digit=count) * powers(base, count)).sum("digit")
    return (totals / powers(new_base, new_count) % new_base).merge("place", "number", "digit")


def packing(bits=None, radix=None, group_size=1):
    """The base of the codes, how many form a group, and the bits of a group."""
    radix = radix or 2**bits
    return radix, group_size, (radix**group_size - 1).bit_length()


@op("Pack")
def pack(x, *, axis=-1, **layout):
    name, (radix, group, width) = x.names[axis], packing(**layout)
    bits = regrouped(x.rename(name, "place").cast("i64"), radix, group, 2, width)
    return regrouped(bits, 2, 8, 256, 1).cast("u8").rename("place", name).order(*x.names)


@op("Unpack")
def unpack(x, count: Static, *, axis=-1, **layout):
    name, (radix, group, width) = x.names[axis], packing(**layout)
    bits = regrouped(x.rename(name, "place").cast("i64"), 256, 1, 2, 8)
    codes = regrouped(bits, 2, width, radix, group).slice("place", 0, count)
    return codes.cast("u8").rename("place", name).order(*x.names)
