"""Times Axle beside its peers and prints a Markdown table. The method is in docs/speed.md."""

import argparse
import fnmatch
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from job import Array, Job, to_storage
from rows import ROWS, Row
from worker import CONTENDERS, Worker, WorkerError

MODELS = Path(__file__).resolve().parent / "models.cc"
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


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def favour_peers(threads: int) -> None:
    """Workers inherit all this. The affinity mask is the only thread setting that JAX obeys."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ.update(
        OMP_NUM_THREADS=str(threads),
        MKL_NUM_THREADS=str(threads),
        # Freed blocks stay mapped, so large temporaries cost no page faults.
        MALLOC_MMAP_MAX_="0",
        MALLOC_TRIM_THRESHOLD_=str(1 << 40),
        # The same huge pages that Axle's runtime asks for.
        GLIBC_TUNABLES="glibc.malloc.hugetlb=1",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )


def write_operands(job: Job) -> None:
    random = np.random.default_rng(0)
    for operand in job.row.operands:
        if operand.bound is None:
            array = to_storage(random.standard_normal(operand.shape, np.float32), job.row.dtype)
        elif operand.distinct:
            array = random.choice(operand.bound, operand.shape, replace=False).astype(np.int32)
        else:
            array = random.integers(operand.bound, size=operand.shape, dtype=np.int32)
        np.save(job.path_of(operand.name), array)


def relative_error(found: Array, expected: Array) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max()) if found.shape == expected.shape else np.inf


def race(job: Job, peers: list[str], rounds: int) -> dict[str, float]:
    with ExitStack() as stack:
        workers = {"axle": stack.enter_context(closing(Worker("axle", job)))}
        for peer in peers:
            try:
                workers[peer] = stack.enter_context(closing(Worker(peer, job)))
            except WorkerError as failure:
                log(f"{job.row.name}: {peer} cannot run: {failure}")
                continue
            error = relative_error(workers["axle"].output, workers[peer].output)
            if not error <= TOLERANCE[job.row.dtype]:
                sys.exit(f"{job.row.name}: the outputs of axle and {peer} differ by {error:.2g} of the largest")
        for _ in range(rounds):
            for worker in workers.values():
                worker.run_round()
        return {name: statistics.median(worker.samples) for name, worker in workers.items()}


def measure(row: Row, options: argparse.Namespace, gpu_bandwidth: float | None) -> Measurement:
    log(f"{row.name} ...")
    with tempfile.TemporaryDirectory() as folder:
        job = Job(row, options.target, options.threads, Path(folder))
        flags = [*row.model_flags(), f"--target={job.target}", "--name=model", f"--out={folder}", "--shared"]
        subprocess.run([options.axle, "compile", MODELS, *flags], check=True)
        write_operands(job)
        seconds = race(job, options.peers, options.rounds)
        bench = [options.axle, "bench", job.folder / "libmodel.so", f"--threads={job.threads}", "--repeat=1", "--json"]
        report = json.loads(subprocess.check_output(bench))
    floor = row.least_bytes / gpu_bandwidth if gpu_bandwidth else None
    if job.target == "cpu":
        floor = max(
            row.least_bytes / report["read_bytes_per_second"],
            row.least_operations / report["peak_operations_per_second"],
        )
    return Measurement(seconds, report["workspace_bytes"], floor)


def format_row(row: Row, measurement: Measurement, peers: list[str]) -> list[str]:
    seconds = measurement.seconds
    best_peer = min((seconds[peer] for peer in peers if peer in seconds), default=None)
    floor = measurement.floor_seconds
    return [
        row.name,
        *(f"{seconds[name] * 1e3:.3g}" if name in seconds else "-" for name in ["axle", *peers]),
        f"{best_peer / seconds['axle']:.2f}x" if best_peer else "-",
        f"{floor / seconds['axle']:.0%}" if floor else "-",
        str(measurement.workspace_bytes),
    ]


def parse_options() -> argparse.Namespace:
    def words(text: str) -> list[str]:
        return text.split(",") if text else []

    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="tools/bench.sh [--python=PYTHON | --install-peers]", description=__doc__)
    parser.add_argument("--axle", required=True, help="the axle command; tools/bench.sh gives it")
    parser.add_argument("--target", choices=ROWS, default="cpu")
    parser.add_argument("--rows", type=words, default=["*"], help="models, row names or globs, with commas between")
    parser.add_argument("--peers", type=words, help=f"of {','.join(CPU_PEERS)}; by default all that suit the target")
    parser.add_argument("--threads", type=int, default=cpus)
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contender gets")
    parser.add_argument("--list", action="store_true", help="name the rows and stop")
    options = parser.parse_args()
    suitable = CPU_PEERS if options.target == "cpu" else GPU_PEERS
    options.peers = suitable if options.peers is None else options.peers
    if not set(options.peers) <= set(suitable):
        parser.error(f"the peers for {options.target} are {','.join(suitable)}")
    if not 1 <= options.threads <= cpus or options.rounds < 1:
        parser.error(f"--threads must be from 1 to {cpus}, and --rounds at least 1")
    return options


def choose_rows(rows: list[Row], patterns: list[str]) -> list[Row]:
    def matches(row: Row, pattern: str) -> bool:
        return pattern == row.model or fnmatch.fnmatch(row.name, pattern)

    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            sys.exit(f"no row matches '{pattern}'; see --list")
    return [row for row in rows if any(matches(row, pattern) for pattern in patterns)]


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
    heading = ["row", "axle", *options.peers, "speed-up", "share of floor", "workspace bytes"]
    print("| " + " | ".join(heading) + " |\n|---|" + "--:|" * (len(heading) - 1), flush=True)
    for row in rows:
        cells = format_row(row, measure(row, options, gpu_bandwidth), options.peers)
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (WorkerError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))
