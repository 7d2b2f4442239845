"""Arithmetic, functions, activations, bits and the optimisers."""

import functools
import math
import operator

import numpy as np
from adapter import OPS, OutOfScopeError, Static, broadcasting, ceil, clamp, dtype_of, floor_divide, modulo, op
from value import NUMPY_TYPES, Value, constant, full, iota, maximum, minimum, record, where


def sign(x):
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def angle(y, x):
    """For x from 0 up. Each step subtracts the tangent of the error, which cubes it."""
    guess = y / (abs(y) + x) * (math.pi / 2)
    for _ in range(3):
        sin, cos = guess.sin(), guess.cos()
        guess -= (x * sin - y * cos) / (x * cos + y * sin)
    return guess


def expm1(x):
    half = (x / 2).tanh()
    return where(abs(x) < 1, 2 * half / (1 - half), x.exp() - 1)


def softplus(x):
    return x.relu() + (-abs(x)).exp().log1p()


def power(x, y):
    if x.is_float:
        return x ** y.cast(x.dtype)
    result = x.cast("f64") ** y.cast("f64")
    return (result if y.is_float else result.round()).cast(x.dtype)


def folding(function):
    return lambda *values: functools.reduce(function, values)


def bitwise(function):
    def apply(a, b):
        powers = (2.0 ** iota("bit", 8 if a.dtype.endswith("8") else 32, "f64")).round().cast("i64")
        bits = (modulo(x.cast("i64"), 2**32) / powers % 2 == 1 for x in (a, b))
        return where(function(*bits), powers, 0).sum("bit").cast(a.dtype)

    return apply


def shift(x, count, *, direction):
    width, count = 8 * np.dtype(NUMPY_TYPES[x.dtype]).itemsize, count.cast("i64")
    count = where(count < 0, width, minimum(count, width))
    factor = constant(2 ** np.arange(width + 1)).named("count").gather(count, "count")
    wide = x.cast("i64")
    return (wide * factor if direction == "LEFT" else floor_divide(wide, factor)).cast(x.dtype)


FORMULAS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Mod": lambda a, b, *, fmod=0: a % b if fmod else modulo(a, b),
    "Pow": power,
    "Max": folding(maximum),
    "Min": folding(minimum),
    "Sum": folding(operator.add),
    "Mean": lambda *values: folding(operator.add)(*values) / len(values),
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.ne,
    "Not": operator.invert,
    "Where": where,
    "BitwiseAnd": bitwise(operator.and_),
    "BitwiseOr": bitwise(operator.or_),
    "BitwiseXor": bitwise(operator.ne),
    "BitwiseNot": lambda x: -x - 1,
    "BitShift": shift,
    "Abs": abs,
    "Neg": operator.neg,
    "Sign": sign,
    "Reciprocal": lambda x: 1 / x,
    "Sqrt": Value.sqrt,
    "Exp": Value.exp,
    "Log": Value.log,
    "Log1p": Value.log1p,
    "Expm1": expm1,
    "Erf": Value.erf,
    "Floor": Value.floor,
    "Ceil": ceil,
    "Round": Value.round,
    "IsNaN": Value.is_nan,
    "Sin": Value.sin,
    "Cos": Value.cos,
    "Tan": lambda x: x.sin() / x.cos(),
    "Atan": lambda x: angle(x, 1),
    "Asin": lambda x: angle(x, ((1 - x) * (1 + x)).sqrt()),
    "Acos": lambda x: 2 * angle((1 - x).sqrt(), (1 + x).sqrt()),
    "Tanh": Value.tanh,
    "Sinh": lambda x: (expm1(x) - expm1(-x)) / 2,
    "Cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "Asinh": lambda x: sign(x) * (abs(x) + x * x / (1 + (1 + x * x).sqrt())).log1p(),
    "Acosh": lambda x: (x + (x * x - 1).sqrt()).log(),
    "Atanh": lambda x: (x.log1p() - (-x).log1p()) / 2,
    "Relu": Value.relu,
    "Sigmoid": Value.sigmoid,
    "Swish": lambda x, *, alpha=1.0: (alpha * x).swish() / alpha,
    "Gelu": lambda x, *, approximate="none": record({"none": "nn::gelu", "tanh": "nn::gelu_tanh"}[approximate], x),
    "LeakyRelu": lambda x, *, alpha=0.01: where(x < 0, alpha * x, x),
    "PRelu": lambda x, slope: where(x < 0, slope * x, x),
    "ThresholdedRelu": lambda x, *, alpha=1.0: where(x > alpha, x, 0),
    "Elu": lambda x, *, alpha=1.0: where(x < 0, alpha * expm1(x), x),
    "Celu": lambda x, *, alpha=1.0: where(x < 0, alpha * expm1(x / alpha), x),
    "Selu": lambda x, *, alpha=1.67326319, gamma=1.05070102: gamma * where(x < 0, alpha * expm1(x), x),
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: clamp(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * clamp(x / 6 + 0.5, 0, 1),
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Mish": lambda x: x * softplus(x).tanh(),
    "Shrink": lambda x, *, bias=0.0, lambd=0.5: where(abs(x) > lambd, x - sign(x) * bias, 0),
    "Binarizer": lambda x, *, threshold=0.0: (x > threshold).cast(x.dtype),
    "Cast": lambda x, *, to, saturate=1: x.cast(dtype_of(to)),
}
OPS.update((name, broadcasting(formula)) for name, formula in FORMULAS.items())


@op("GeGLU")
def gated_gelu(gate, x, **options):
    wide = "f64" if x.dtype == "f64" else "f32"
    return (FORMULAS["Gelu"](gate.cast(wide), **options) * x.cast(wide)).cast(x.dtype)


@op("SwiGLU")
def gated_swish(gate, x, **options):
    return FORMULAS["Swish"](gate, **options) * x


@op("CastLike")
def cast_like(x, other):
    return x.cast(other.dtype)


@op("IsInf")
def is_inf(x, *, detect_negative=1, detect_positive=1):
    return (x == math.inf) & bool(detect_positive) | (x == -math.inf) & bool(detect_negative)


@op("Clip")
def clip(x, low=None, high=None):
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


@op("Dropout")
def dropout(x, ratio: Static = 0.5, training: Static = False, *, seed=None):
    if training and ratio != 0:
        raise OutOfScopeError("NumPy's random numbers")
    return x, full(True, "bool", **x.dims)


def optimiser(update):
    """The operands are the rate, the step, and then a run of tensors for each role; so are the results."""

    def apply(rate, step, *tensors, outputs, norm_coefficient=0.0, **options):
        count = len(tensors) - outputs
        updated = [
            update(rate, step.cast(x.dtype), x, gradient + norm_coefficient * x, *moments, **options)
            for x, gradient, *moments in (tensors[i::count] for i in range(count))
        ]
        return [tensor for role in zip(*updated, strict=True) for tensor in role]

    return apply


@op("Adagrad")
@optimiser
def adagrad(rate, step, x, gradient, squares, *, decay_factor=0.0, epsilon=1e-6):
    squares += gradient * gradient
    return x - rate / (1 + step * decay_factor) * gradient / (squares.sqrt() + epsilon), squares


@op("Adam")
@optimiser
def adam(rate, step, x, gradient, mean, squares, *, alpha=0.9, beta=0.999, epsilon=1e-6):
    mean = alpha * mean + (1 - alpha) * gradient
    squares = beta * squares + (1 - beta) * gradient * gradient
    rate = where(step > 0, rate * (1 - beta**step).sqrt() / (1 - alpha**step), rate)
    return x - rate * mean / (squares.sqrt() + epsilon), mean, squares


@op("Momentum")
@optimiser
def momentum(rate, step, x, gradient, velocity, *, alpha, beta, mode):
    velocity = alpha * velocity + where(step > 0, beta, 1.0) * gradient
    return x - rate * (gradient + alpha * velocity if mode == "nesterov" else velocity), velocity
