"""Times Axle beside its peers and prints a Markdown table. The method is in docs/speed.md."""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from job import Job, to_storage
from race import choose_rows, favour_peers, format_times, log, print_cells, print_heading, race, run, table_options
from rows import ROWS, Row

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
CPU_PEERS = [name for name in CONTENDERS if name != "axle"]
GPU_PEERS = ["eager", "compile", "jax"]
# Of the largest magnitude in the output.
TOLERANCE = {"f32": 1e-4, "bf16": 2e-2}


@dataclass(frozen=True)
class Measurement:
    # Medians of those that ran.
    seconds: dict[str, float]
    workspace_bytes: int
    # Unknown for the emulator.
    floor_seconds: float | None


def write_operands(job: Job) -> None:
    random = np.random.default_rng(0)
    for operand in job.row.operands:
        if operand.bound is None:
            values = operand.mean + operand.stddev * random.standard_normal(operand.shape, np.float32)
            array = to_storage(values, job.row.dtype)
        elif operand.distinct:
            array = random.choice(operand.bound, operand.shape, replace=False).astype(np.int32)
        else:
            array = random.integers(operand.bound, size=operand.shape, dtype=np.int32)
        np.save(job.path_of(operand.name), array)


def measure(row: Row, options: argparse.Namespace, gpu_bandwidth: float | None) -> Measurement:
    log(f"{row.name} ...")
    with tempfile.TemporaryDirectory() as folder:
        job = Job(options.threads, Path(folder), row, options.target)
        flags = [*row.model_flags(), f"--target={job.target}", "--name=model", f"--out={folder}", "--shared"]
        subprocess.run([options.axle, "compile", HERE / row.source, *flags], check=True)
        write_operands(job)
        able = TRAINING_CONTENDERS if row.trains else CONTENDERS
        makers = {name: able[name] for name in ["axle", *options.peers] if name in able}
        seconds = race(row.name, job, makers, TOLERANCE[row.dtype], options.rounds)
        bench = [options.axle, "bench", job.folder / "libmodel.so", f"--threads={job.threads}", "--repeat=1", "--json"]
        report = json.loads(subprocess.check_output(bench))
    floor = row.least_bytes / gpu_bandwidth if gpu_bandwidth else None
    if job.target == "cpu":
        floor = max(
            row.least_bytes / report["read_bytes_per_second"],
            row.least_operations / report["peak_operations_per_second"],
        )
    return Measurement(seconds, report["workspace_bytes"], floor)


def parse_options() -> argparse.Namespace:
    parser = table_options(__doc__, CPU_PEERS)
    parser.add_argument("--target", choices=ROWS, default="cpu")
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
    gpu_bandwidth = None
    if options.target == "cuda":
        import with_torch

        gpu_bandwidth = with_torch.copy_bandwidth()
        print(f"The GPU copies {gpu_bandwidth / 1e12:.2f} TB/s, counting reads and writes.")
    print(f"Median ms per call on {options.target}, {rows[0].dtype}, {options.threads} threads.\n")
    print_heading(["row", "axle", *options.peers, "speed-up", "share of floor", "workspace bytes"])
    for row in rows:
        found = measure(row, options, gpu_bandwidth)
        times = format_times(found.seconds, options.peers, found.floor_seconds)
        print_cells([row.name, *times, str(found.workspace_bytes)])


if __name__ == "__main__":
    run(main)
