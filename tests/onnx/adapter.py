"""Traces an ONNX graph as an Axle model.

An ONNX tensor is a Value whose axes, whatever their names, stand in ONNX's order. Axle computes every element of every
result. Only an operand that decides a shape, which an op marks as `Static`, is worked out while tracing.
"""

import collections
import dataclasses
import functools
import inspect
import re

import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from value import DTYPES, Value, all_dims, axes, constant, maximum, minimum, where


class OutOfScopeError(Exception):
    """The case needs something that Axle does not have."""


class Static:
    """Marks a parameter of an op that takes the elements of its operand, as a number or a list."""


OPS = {}


def op(*names):
    """Registers a function. It takes the node's inputs, then its attributes in snake case, and if it asks for them, the
    number of `outputs` and the opset's `version`. A graph among the attributes is a function from Values to Values."""

    def register(function):
        OPS.update(dict.fromkeys(names, function))
        return function

    return register


def dtype_of(element_type):
    dtype = DTYPES.get(helper.tensor_dtype_to_np_dtype(element_type))
    if dtype is not None:
        return dtype
    name = onnx.TensorProto.DataType.Name(element_type)
    if name == "STRING":
        raise OutOfScopeError("strings")
    if name.startswith("FLOAT"):
        raise OutOfScopeError("floats of 8 or 4 bits")
    raise OutOfScopeError(
        "integers of 4 or 2 bits" if re.fullmatch("U?INT[24]", name) else "int16, or uint16 and wider"
    )


def with_elements(value, array, is_fixed=True):
    return dataclasses.replace(value, known=lambda: array, is_fixed=is_fixed)


def positional(x):
    return dataclasses.replace(x.named(*axes(len(x.dims))), known=x.known, is_fixed=x.is_fixed)


def trace_graph(graph, opsets, outer, *arguments):
    scope = collections.ChainMap({}, outer)
    for tensor in graph.initializer:
        array = numpy_helper.to_array(tensor)
        scope[tensor.name] = with_elements(constant(array), array)
    scope.update((info.name, positional(x)) for info, x in zip(graph.input, arguments, strict=True))
    for node in graph.node:
        scope.update(trace_node(node, opsets, scope))
    return [scope[output.name] for output in graph.output]


def attribute_value(attribute, opsets, scope):
    value = helper.get_attribute_value(attribute)
    if attribute.type == attribute.GRAPH:
        return functools.partial(trace_graph, value, opsets, scope)
    if attribute.type == attribute.TENSOR:
        dtype_of(value.data_type)
        return numpy_helper.to_array(value)
    return value.decode() if attribute.type == attribute.STRING else value


def trace_node(node, opsets, scope):
    function = OPS[node.op_type]
    parameters = inspect.signature(function).parameters
    operands = {name: scope[name] for name in node.input if name}
    arguments = [operands.get(name) for name in node.input]
    for position, parameter in enumerate(list(parameters.values())[: len(arguments)]):
        if parameter.annotation is Static and arguments[position] is not None:
            arguments[position] = arguments[position].known().tolist()
    options = {"outputs": len(node.output), "version": opsets[node.domain]}
    options = {name: value for name, value in options.items() if name in parameters}
    for attribute in node.attribute:
        name = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), attribute.name)
        options[name] = attribute_value(attribute, opsets, scope)
    results = function(*arguments, **options)

    @functools.cache
    def evaluate():
        inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in names] for names in (operands, node.output))
        evaluator = ReferenceEvaluator(helper.make_graph([node], "node", inputs, outputs), opsets)
        return evaluator.run(None, {name: x.known() for name, x in operands.items()})

    results = [results] if isinstance(results, Value) else results
    for position, name in enumerate(node.output):
        if not name:
            continue
        result = positional(results[position])
        if result.known is None:
            result.known = lambda position=position: evaluate()[position]
            result.is_fixed = all(x.is_fixed for x in operands.values())
        yield name, result


# What the ops share.


def without(x, *names):
    """Drops axes of extent 1."""
    for name in names:
        x = x.at(name, 0)
    return x


def fitted(x, dims):
    """Drops the axes that NumPy would stretch to `dims`."""
    return without(x, *(name for name, size in x.dims.items() if size == 1 and dims.get(name) != 1))


def stretched_dims(values):
    return all_dims(values) | {name: size for x in values for name, size in x.dims.items() if size != 1}


def broadcasting(function):
    """Applies NumPy's rule to the operands of an elementwise function."""

    def apply(*values, **options):
        dims = stretched_dims(values)
        return function(*(fitted(x, dims) for x in values), **options).order(*axes(len(dims)))

    return apply


def reshaped(x, shape):
    if x.shape == list(shape):
        return x
    flat = x.merge("flat", *x.names)
    return flat.split("flat", **dict(zip(axes(len(shape)), shape, strict=True))) if shape else flat.at("flat", 0)


def from_start(ids, size):
    """ONNX counts a negative index from the end."""
    return where(ids < 0, ids + size, ids)


def clamp(x, low, high):
    return minimum(maximum(x, low), high)


def modulo(x, divisor):
    """With the sign of the divisor, which is a Value or a positive number."""
    rest = x % divisor
    is_opposed = rest < 0 if isinstance(divisor, int) else (rest != 0) & ((rest < 0) != (divisor < 0))
    return where(is_opposed, rest + divisor, rest)


def floor_divide(x, divisor):
    return (x - modulo(x, divisor)) / divisor


def ceil(x):
    return -(-x).floor()
