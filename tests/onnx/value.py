"""Axle's `Value` in Python. Each method asks the program of bridge.cc to record the op of that name."""

import base64
import dataclasses
import functools
import json
import math
import subprocess
from collections.abc import Callable

import ml_dtypes
import numpy as np

NUMPY_TYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i64": np.int64,
    "i32": np.int32,
    "i8": np.int8,
    "u8": np.uint8,
    "bool": np.bool_,
}
DTYPES = {np.dtype(kind): name for name, kind in NUMPY_TYPES.items()}


class AxleError(Exception):
    """Axle refused a model, failed a call, or crashed."""


class Bridge:
    current = None

    def __init__(self, program, target):
        self.command = [program, target]
        self.process = None

    def send(self, message):
        self.process.stdin.write(json.dumps(message) + "\n")

    def receive(self):
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        if not line:
            status, self.process = self.process.wait(), None
            raise AxleError(f"the compiler's process ended with status {status}")
        return json.loads(line)

    def finish(self, inputs):
        self.send({"op": "end", "x": []})
        self.send(inputs)
        reply = self.receive()
        if isinstance(reply, str):
            raise AxleError(reply)
        return [decode(output) for output in reply]

    def run(self, model, arrays):
        """Traces `model` on inputs of the arrays' types, compiles it, and gives its results for those arrays."""
        if self.process is None:
            self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        Bridge.current = self
        self.send("model")
        inputs = [encode(array) for array in arrays]
        try:
            values = [record("input", name=f"x{i}", dtype=x["dtype"], dims=x["dims"]) for i, x in enumerate(inputs)]
            for i, result in enumerate(model(*values)):
                record("output", result, name=f"y{i}")
        except Exception:
            # A mistake that the tracer found comes first, since the types after it mean nothing.
            if self.process is not None:
                record("output", full(0, "f32"), name="given_up")
                self.finish(None)
            raise
        return self.finish(inputs)


def axes(rank):
    """Positions count from the right, so that NumPy's broadcasting is Axle's."""
    return [f"a{i}" for i in reversed(range(rank))]


def encode(array):
    dims = list(zip(axes(array.ndim), array.shape, strict=True))
    return {"dtype": DTYPES[array.dtype], "dims": dims, "bytes": base64.b64encode(array.tobytes()).decode()}


def decode(message):
    elements = np.frombuffer(base64.b64decode(message["bytes"]), NUMPY_TYPES[message["dtype"]])
    return elements.reshape([size for _, size in message["dims"]])


def receive_values():
    return [Value(x["number"], x["dtype"], dict(x["dims"])) for x in Bridge.current.receive()]


def request(op, *operands, **arguments):
    Bridge.current.send({"op": op, "x": [x.number for x in operands], **arguments})


def record(op, *operands, **arguments):
    request(op, *operands, **arguments)
    return receive_values()[0]


def listed(dims):
    return [[name, int(size)] for name, size in dims.items()]


def full(number, dtype, **dims):
    return record("full", number=str(number + 0), dtype=dtype, dims=listed(dims))


def constant(array):
    return record("constant", **encode(np.asarray(array)))


def iota(name, size, dtype="i32"):
    return record("iota", dims=listed({name: size})).cast(dtype)


def all_dims(values):
    return {name: size for value in values for name, size in value.dims.items()}


def elementwise(op, *operands, first=()):
    """Unlike Axle, this broadcasts by itself. Numbers take the type of the tensors among `operands`."""
    dtype = next((x.dtype for x in operands if isinstance(x, Value)), "f32")
    values = [*first, *(x if isinstance(x, Value) else full(x, dtype) for x in operands)]
    dims = all_dims(values)
    if all(len(x.dims) < len(dims) for x in values):
        values[0] = values[0].broadcast(**dims)
    return record(op, *values)


maximum = functools.partial(elementwise, "maximum")
minimum = functools.partial(elementwise, "minimum")


def where(condition, a, b):
    return elementwise("where", a, b, first=[condition])


def dot(a, b, *names, dtype=None):
    return record("dot", a, b, axes=names, dtype=dtype or a.dtype)


def concat(name, parts):
    return record("concat", *parts, axes=[name])


def stack(name, parts):
    dims = all_dims(parts)
    return concat(name, [part.broadcast(**dims, **{name: 1}) for part in parts])


def grad(loss, x):
    return record("grad", loss, x)


def scan(name, carries, xs, body):
    """body(carries, xs) gives lists of carries and of ys, and so does this."""
    request("scan", *carries, *xs, axes=[name], carries=len(carries))
    arguments = receive_values()
    results = carries, []
    try:
        results = body(arguments[: len(carries)], arguments[len(carries) :])
    finally:
        request("end", *results[0], *results[1])
        values = receive_values()
    return values[: len(carries)], values[len(carries) :]


def infix(op, flipped=False):
    return lambda a, b: elementwise(op, b, a) if flipped else elementwise(op, a, b)


def unary(op):
    return lambda x: record(op, x)


def over(op):
    """With no axis named, Axle would reduce them all."""
    return lambda x, *names: record(op, x, axes=names) if names else x


@dataclasses.dataclass(eq=False)
class Value:
    number: int
    dtype: str
    dims: dict[str, int]
    # The adapter's way to the elements, for operands that decide a shape.
    known: Callable[[], np.ndarray] | None = None
    # Whether those are the same for all inputs.
    is_fixed: bool = False

    __add__ = __radd__ = infix("+")
    __mul__ = __rmul__ = infix("*")
    __sub__, __truediv__, __mod__, __pow__ = map(infix, ["-", "/", "%", "pow"])
    __rsub__, __rtruediv__, __rpow__ = (infix(op, flipped=True) for op in ["-", "/", "pow"])
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(infix, ["==", "!=", "<", "<=", ">", ">="])
    __and__, __or__ = map(infix, ["&&", "||"])
    __neg__, __invert__, __abs__ = map(unary, ["negate", "!", "abs"])
    exp, log, log1p, sqrt, rsqrt, tanh = map(unary, ["exp", "log", "log1p", "sqrt", "rsqrt", "tanh"])
    erf, sin, cos, floor, round, is_nan = map(unary, ["erf", "sin", "cos", "floor", "round", "is_nan"])
    relu, sigmoid, swish = map(unary, ["nn::relu", "nn::sigmoid", "nn::swish"])
    sum, max, min, mean, logsumexp = map(over, ["sum", "max", "min", "mean", "logsumexp"])
    variance, argmax, argmin, cumsum = map(over, ["variance", "argmax", "argmin", "cumsum"])
    softmax, log_softmax = map(over, ["nn::softmax", "nn::log_softmax"])

    def __bool__(self):
        raise TypeError("a Value has no elements while it is traced")

    @property
    def names(self):
        return list(self.dims)

    @property
    def shape(self):
        return list(self.dims.values())

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def is_float(self):
        return "f" in self.dtype

    def cast(self, dtype):
        return self if dtype == self.dtype else record("cast", self, dtype=dtype)

    def rename(self, old, new):
        return self if old == new else record("rename", self, axes=[old, new])

    def named(self, *names):
        """Renames all axes, in their order."""
        x = self
        for position, (_, name) in enumerate(zip(self.names, names, strict=True)):
            if name in x.names[position + 1 :]:
                x = x.rename(name, f"aside{position}")
            x = x.rename(x.names[position], name)
        return x

    def order(self, *names):
        return self if list(names) == self.names else record("order", self, axes=names)

    def broadcast(self, **dims):
        missing = {name: size for name, size in dims.items() if name not in self.dims}
        return record("broadcast", self, dims=listed(missing)) if missing else self

    def split(self, name, **parts):
        return record("split", self, axes=[name], dims=listed(parts))

    def merge(self, name, *parts):
        return record("merge", self, axes=[name, *parts]) if parts else self.broadcast(**{name: 1})

    def slice(self, name, start, length):
        return record("slice", self, dims=listed({name: length}), start=int(start))

    def at(self, name, index):
        return record("at", self, axes=[name], index=int(index))

    def gather(self, ids, name):
        return record("gather", self, ids, axes=[name])

    def scatter(self, ids, updates, name, op="scatter"):
        return record(op, self, ids, updates, axes=[name])

    def write(self, part, name, start):
        return record("write", self, part, start, axes=[name])

    def top_k(self, name, **best):
        return record("top_k", self, axes=[name], dims=listed(best))

    def window(self, name, stride=1, padding=0, padding_after=0, dilation=1, fill=0, **tap):
        options = {"stride": stride, "padding": padding, "padding_after": padding_after, "dilation": dilation}
        return record("window", self, axes=[name], dims=listed(tap), dtype=self.dtype, fill=str(fill), **options)
