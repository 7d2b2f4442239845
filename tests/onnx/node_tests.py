"""Runs ONNX's backend node tests on Axle, and compares the outcome with expected.py."""

import argparse
import collections
import fnmatch
import sys
import traceback
import warnings

import expected
import numpy as np
import onnx
import ops  # noqa: F401
from adapter import OutOfScopeError, dtype_of, trace_graph, with_elements
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from value import AxleError, Bridge

REASONS = {name: reason for reason, names in expected.UNSUPPORTED.items() for name in names}


class WrongResultError(Exception):
    pass


def check_scope(graph):
    for info in [*graph.input, *graph.output]:
        if not info.type.HasField("tensor_type"):
            raise OutOfScopeError("sequences and optionals")
        dtype_of(info.type.tensor_type.elem_type)
    for node in graph.node:
        if node.op_type in REASONS:
            raise OutOfScopeError(REASONS[node.op_type])


def as_arrays(tensors):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in tensors]


def compare(name, found, wanted, case):
    """With the case's tolerances, as ONNX's own runner applies them, except that integers must be equal."""
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        raise TypeError(f"{name} is {found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}")
    if wanted.dtype.kind in "biu":
        is_right = found == wanted
    else:
        relative = 2**-6 if wanted.dtype.name == "bfloat16" else case.rtol
        is_right = np.isclose(found.astype(np.float64), wanted.astype(np.float64), relative, case.atol, equal_nan=True)
    if not is_right.all():
        first = tuple(map(int, np.argwhere(~is_right)[0]))
        share = f"{np.count_nonzero(~is_right)} of {wanted.size} elements"
        raise WrongResultError(f"{name} is off in {share}; at {first} it is {found[first]}, not {wanted[first]}")


def run_case(bridge, case):
    graph, opsets = case.model.graph, {opset.domain: opset.version for opset in case.model.opset_import}
    check_scope(graph)
    [(inputs, outputs)] = case.data_sets
    inputs = as_arrays(inputs)

    def trace(*values):
        arguments = (with_elements(x, array, is_fixed=False) for x, array in zip(values, inputs, strict=True))
        return trace_graph(graph, opsets, {}, *arguments)

    results = bridge.run(trace, inputs)
    for info, found, wanted in zip(graph.output, results, as_arrays(outputs), strict=True):
        compare(info.name, found, wanted, case)


def run_cases(bridge, cases, is_complete):
    """Prints the report, and gives whether it is as expected."""
    passed, surprises, failed, skipped = 0, [], collections.defaultdict(list), collections.defaultdict(list)
    for name, case in cases.items():
        try:
            run_case(bridge, case)
            passed += 1
        except OutOfScopeError as reason:
            skipped[str(reason)].append(name)
        except Exception as error:
            known = [why for why, patterns in expected.DIFFERENCES.items() if matches(name, patterns)]
            if known and isinstance(error, WrongResultError):
                failed[known[0]].append(name)
                continue
            failed["no known reason"].append(name)
            detail = error if isinstance(error, AxleError | WrongResultError) else traceback.format_exc(-2)
            surprises.append(f"{name}: {detail}")

    for reason in skipped.keys() | expected.OUT_OF_SCOPE.keys() if is_complete else []:
        count, names = expected.OUT_OF_SCOPE.get(reason, 0), skipped.get(reason, [])
        if len(names) != count:
            surprises.append(f"{len(names)} cases, not {count}, need {reason}: {' '.join(names)}")
    for surprise in surprises:
        print("UNEXPECTED", surprise)
    for reason, names in failed.items():
        print(f"{len(names):5} failed: {reason} ({' '.join(names)})")
    for reason, names in sorted(skipped.items(), key=lambda group: -len(group[1])):
        print(f"{len(names):5} out of scope: {reason}")
    print(f"{passed:5} passed of {len(cases)}, on {bridge.command[-1]}\n")
    return passed > 0 and not surprises


def matches(name, patterns):
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bridge", help="the program onnx_bridge")
    parser.add_argument(
        "targets", nargs="+", help="reference, cpu, cpu_v3, cpu_v2, emulated or cuda; cpu/8 is every 8th"
    )
    parser.add_argument("--only", nargs="+", default=["*"], help="the cases with such names, as in 'conv*'")
    flags = parser.parse_args()

    # The cases overflow and divide by zero on purpose, while they work out what to expect.
    warnings.simplefilter("ignore", RuntimeWarning)
    cases = {case.name.removeprefix("test_"): case for case in collect_testcases()}
    if len(cases) != expected.CASES:
        sys.exit(f"onnx {onnx.__version__} has {len(cases)} cases, not {expected.CASES}")
    names, verdicts = sorted(name for name in cases if matches(name, flags.only)), []
    for target, _, step in (word.partition("/") for word in flags.targets):
        chosen = {name: cases[name] for name in names[:: int(step or 1)]}
        verdicts.append(run_cases(Bridge(flags.bridge, target), chosen, len(chosen) == len(cases)))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
