"""Times Axle beside its peers and prints a Markdown table. The method is in docs/speed.md."""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from job import Job, to_storage
from race import (
    choose_rows,
    favour_peers,
    format_times,
    line_up,
    log,
    positive,
    print_cells,
    print_heading,
    run,
    table_options,
    take_turns,
)
from rows import ROWS, Row
from worker import Worker, WorkerError

HERE = Path(__file__).resolve().parent
CONTENDERS = {
    "axle": ("with_axle", "generated"),
    "eager": ("with_torch", "eager"),
    "compile": ("with_torch", "compiled"),
    "aoti": ("with_torch", "aot_inductor"),
    "jax": ("with_jax", "jitted"),
    "onnx": ("with_torch", "onnx_runtime"),
}
TRAINING_CONTENDERS = {
    "axle": CONTENDERS["axle"],
    "eager": ("training_with_torch", "eager"),
    "compile": ("training_with_torch", "compiled"),
    "jax": ("training_with_jax", "jitted"),
}
TRANSFORMER_CONTENDERS = {
    "axle": CONTENDERS["axle"],
    "eager": ("transformers_with_torch", "eager"),
    "compile": ("transformers_with_torch", "compiled"),
}
CPU_PEERS = [name for name in CONTENDERS if name != "axle"]
GPU_PEERS = ["eager", "compile", "jax"]
# Of the largest magnitude in the output.
TOLERANCE = {"f32": 1e-4, "bf16": 2e-2}


def write_operands(job: Job) -> None:
    random = np.random.default_rng(0)
    for operand in job.row.operands:
        if operand.bound is None:
            values = operand.mean + operand.stddev * random.standard_normal(operand.shape, np.float32)
            array = to_storage(values, job.row.dtype)
        elif operand.constant is not None:
            array = np.full(operand.shape, operand.constant, np.int32)
        elif operand.distinct:
            array = random.choice(operand.bound, operand.shape, replace=False).astype(np.int32)
        else:
            array = random.integers(operand.bound, size=operand.shape, dtype=np.int32)
        np.save(job.path_of(operand.name), array)


def prepare(stack: ExitStack, options: argparse.Namespace, row: Row) -> tuple[Job, dict[str, Worker]]:
    log(f"{row.name} ...")
    job = Job(options.threads, Path(stack.enter_context(tempfile.TemporaryDirectory())), row, options.target)
    flags = [*row.model_flags(), f"--target={job.target}", "--name=model", f"--out={job.folder}", "--shared"]
    flags += [f"--gpu={options.gpu}"] if options.gpu else []
    subprocess.run([options.axle, "compile", HERE / row.source, *flags], check=True)
    write_operands(job)
    able = TRAINING_CONTENDERS if row.trains else CONTENDERS if row.source == "models.cc" else TRANSFORMER_CONTENDERS
    makers = {name: able[name] for name in ["axle", *options.peers] if name in able}
    return job, line_up(stack, row.name, job, makers, TOLERANCE[row.narrowest], jobs=options.jobs)


def measure(
    job: Job, workers: dict[str, Worker], options: argparse.Namespace, rates: tuple[float, float] | None
) -> None:
    """`rates` are a GPU's bytes and operations per second."""
    row = job.row
    seconds = take_turns(workers, options.rounds)
    bench = [options.axle, "bench", job.folder / "libmodel.so", f"--threads={job.threads}", "--repeat=1", "--json"]
    if row.extents:
        inputs = [f"{operand.name}={job.path_of(operand.name)}" for operand in row.operands if not operand.is_param]
        bench += ["--inputs=" + ",".join(inputs)]
    report = json.loads(subprocess.check_output(bench))
    if job.target == "cpu":
        rates = report["read_bytes_per_second"], report["peak_operations_per_second"]
    floor = max(row.least_bytes / rates[0], row.least_operations / rates[1]) if rates else None
    print_cells([row.name, *format_times(seconds, options.peers, floor), str(report["workspace_bytes"])])


def parse_options() -> argparse.Namespace:
    parser = table_options(__doc__, CPU_PEERS)
    parser.add_argument("--target", choices=ROWS, default="cpu")
    parser.add_argument("--gpu", help="as for the axle command")
    parser.add_argument("--jobs", type=positive, default=1, help="rows that get ready at once; one is timed at a time")
    options = parser.parse_args()
    suitable = CPU_PEERS if options.target == "cpu" else GPU_PEERS
    options.peers = suitable if options.peers is None else options.peers
    if not set(options.peers) <= set(suitable):
        parser.error(f"the peers for {options.target} are {','.join(suitable)}")
    return options


def main() -> None:
    options = parse_options()
    rows = choose_rows(ROWS[options.target], options.rows)
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return
    favour_peers(options.threads)
    rates = None
    if options.target == "cuda":
        import with_torch

        rates = with_torch.gpu_ceilings()
        print(f"The GPU copies {rates[0] / 1e12:.2f} TB/s in and out, and cuBLAS does {rates[1] / 1e12:.0f} TFLOP/s.")
    print(f"Median ms per call on {options.target}, {rows[0].narrowest}, {options.threads} threads.\n")
    print_heading(["row", "axle", *options.peers, "speed-up", "share of floor", "workspace bytes"])
    failures = []
    for first in range(0, len(rows), options.jobs):
        with ExitStack() as stack:
            with ThreadPoolExecutor(options.jobs) as pool:
                group = [pool.submit(prepare, stack, options, row) for row in rows[first : first + options.jobs]]
            for prepared in group:
                try:
                    measure(*prepared.result(), options, rates)
                except (WorkerError, subprocess.CalledProcessError) as failure:
                    failures.append(str(failure))
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    run(main)
