"""Times each op and layer on random shapes, axis orders and types against PyTorch, and lists the worst ratios."""

import argparse
import multiprocessing
import random
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from job import Array, Repeat
from race import (
    choose_rows,
    common_options,
    favour_peers,
    log,
    positive,
    print_cells,
    print_heading,
    relative_error,
    run,
)
from sweep_cases import OPS, Case, axes_of, draw_case
from with_axle import Library
from worker import WorkerError, calls_per_sample, take_turn

SOURCE = Path(__file__).resolve().with_name("sweep.cc")
DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i32": torch.int32}
# Of the largest magnitude in what PyTorch gives in f64.
TOLERANCE = {torch.float64: 1e-9, torch.float32: 2e-4, torch.float16: 4e-3, torch.bfloat16: 2e-2, torch.int32: 0}
TURN_SECONDS = 0.01
# Longer than an idle thread pool spins.
SETTLING_SECONDS = 0.3


@dataclass(frozen=True)
class Timing:
    case: str
    axle: float
    torch: float

    @property
    def speed_up(self) -> float:
        return self.torch / self.axle


def make_operand(case: Case, operand: str) -> Any:
    shape = case.shape(operand)
    if operand.startswith("i."):
        return torch.randint(case.extents["k"], shape, dtype=torch.int32)
    if case.dtype == "i32":
        return torch.randint(1 if case.op.positive else -99, 100, shape, dtype=torch.int32)
    return (torch.rand(shape) + 0.5 if case.op.positive else torch.randn(shape)).to(DTYPES[case.dtype])


def to_array(tensor: Any) -> Array:
    array: Array = (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return array


def prepare(case: Case, operands: list[Any], library: Library, function: str) -> tuple[Repeat, Repeat]:
    """Axle's entry and PyTorch's, once their results are seen to agree."""
    views = [
        (x.long() if stored.startswith("i.") else x).permute([axes_of(stored).index(a) for a in axes_of(viewed)])
        for x, stored, viewed in zip(operands, case.stored, case.viewed, strict=True)
    ]
    formula, k = case.op.formula, axes_of(case.viewed[0]).find("k")

    def with_torch(calls: int) -> None:
        for _ in range(calls):
            formula(k, case.extents, *views)

    theirs = formula(k, case.extents, *views)
    ours = torch.zeros(theirs.shape, dtype=theirs.dtype if theirs.is_floating_point() else torch.int32)
    inputs = [to_array(x) for x, stored in zip(operands, case.stored, strict=True) if not stored.startswith("w.")]
    with_axle = library.bind(function, inputs, [to_array(ours)])
    exact = formula(k, case.extents, *(x.double() if x.is_floating_point() else x for x in views))
    error = relative_error(ours.double().numpy(), exact.double().numpy())
    if not error <= TOLERANCE[ours.dtype]:
        raise WorkerError(f"{case}: the outputs of axle and PyTorch differ by {error:.2g} of the largest")
    return with_axle, with_torch


def draw_cases(options: argparse.Namespace) -> list[Case]:
    """A case does not depend on which other ops are chosen."""
    return [
        draw_case(op, random.Random(f"{options.seed} {op.name} {number}"))
        for op in choose_rows(OPS, options.rows)
        for number in range(options.cases)
    ]


def measure(options: argparse.Namespace, folder: Path) -> list[Timing]:
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    cases = {f"case{i}": case for i, case in enumerate(draw_cases(options))}
    log(f"compiling {len(cases)} cases ...")
    flags = ["--set=cases=" + "+".join(map(str, cases.values())), "--cpu=native", "--name=model", f"--out={folder}"]
    subprocess.run([options.axle, "compile", SOURCE, *flags, "--shared"], check=True)

    operands = {name: [make_operand(case, operand) for operand in case.stored] for name, case in cases.items()}
    weights = {
        f"{name}.x{i}": to_array(operands[name][i])
        for name, case in cases.items()
        for i, operand in enumerate(case.stored)
        if operand.startswith("w.")
    }
    counts = {name: 1 + sum(not operand.startswith("w.") for operand in case.stored) for name, case in cases.items()}
    library = Library(folder, counts, weights, options.threads)
    pairs = [prepare(case, operands[name], library, name) for name, case in cases.items()]

    log("timing ...")
    samples: dict[Repeat, list[float]] = {repeat: [] for pair in pairs for repeat in pair}
    for _ in range(options.rounds):
        for side in zip(*pairs, strict=True):
            time.sleep(SETTLING_SECONDS)
            for repeat in side:
                samples[repeat] += take_turn(repeat, calls_per_sample(repeat, TURN_SECONDS / 8), TURN_SECONDS)
    return [
        Timing(str(case), *(statistics.median(samples[repeat]) for repeat in pair))
        for case, pair in zip(cases.values(), pairs, strict=True)
    ]


def main() -> None:
    parser = common_options(__doc__)
    parser.add_argument("--cases", type=positive, default=2, help="of each op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worst", type=positive, default=10, help="how many cases to list")
    options = parser.parse_args()
    cases = draw_cases(options)
    if options.list:
        print(*cases, sep="\n")
        return
    favour_peers(options.threads)
    # Only a new process heeds the allocator's settings.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        timings = sorted(pool.submit(measure, options, Path(folder)).result(), key=lambda timing: timing.speed_up)

    mean = statistics.geometric_mean(timing.speed_up for timing in timings)
    behind = sum(timing.speed_up < 1 for timing in timings)
    print(f"Of {len(timings)} cases on {options.threads} threads, {behind} are slower than PyTorch's eager mode.")
    print(f"The geometric mean of the speed-ups is {mean:.2f}x. The worst, in median microseconds per call:\n")
    print_heading(["case", "axle", "eager", "speed-up"])
    for worst in timings[: options.worst]:
        print_cells([worst.case, f"{worst.axle * 1e6:.1f}", f"{worst.torch * 1e6:.1f}", f"{worst.speed_up:.2f}x"])
    print("\nTo profile one: axle bench tools/bench/sweep.cc --set=cases=CASE")


if __name__ == "__main__":
    run(main)
