"""What the tables share: their options, the race between contenders, and the Markdown."""

import argparse
import fnmatch
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Protocol, TypeVar

import numpy as np
from job import Array, Workplace
from worker import Maker, Worker, WorkerError

# Freed blocks stay mapped, so large temporaries cost no page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


class Named(Protocol):
    @property
    def name(self) -> str: ...


AnyRow = TypeVar("AnyRow", bound=Named)


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def favour_peers(threads: int) -> None:
    """Workers inherit all this. The affinity mask is the only thread setting that JAX obeys."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ.update(
        KEEP_FREED_MEMORY,
        OMP_NUM_THREADS=str(threads),
        MKL_NUM_THREADS=str(threads),
        # The same huge pages that Axle's runtime asks for.
        GLIBC_TUNABLES="glibc.malloc.hugetlb=1",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )


def relative_error(found: Array, expected: Array) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max()) if found.shape == expected.shape else np.inf


def line_up(
    stack: ExitStack,
    row: str,
    job: Workplace,
    makers: dict[str, Maker],
    tolerance: float,
    difference: Callable[[Array, Array], float] = relative_error,
    jobs: int = 1,
) -> dict[str, Worker]:
    """The contenders that can run, once their outputs agree. Axle is the first. `jobs` of them get ready at once."""

    def start(name: str) -> Worker | None:
        try:
            return stack.enter_context(closing(Worker(name, makers[name], job)))
        except WorkerError as failure:
            if name == "axle":
                raise
            log(f"{row}: {name} cannot run: {failure}")
            return None

    with ThreadPoolExecutor(jobs) as pool:
        workers = {name: worker for name, worker in zip(makers, pool.map(start, makers), strict=True) if worker}
    for name, worker in workers.items():
        pairs = zip(workers["axle"].outputs, worker.outputs, strict=True)
        error = np.max([difference(found, expected) for found, expected in pairs])
        if not error <= tolerance:
            raise WorkerError(
                f"{row}: the outputs of axle and {name} differ by {error:.2g}, and {tolerance} is allowed"
            )
    return workers


def take_turns(workers: dict[str, Worker], rounds: int) -> dict[str, float]:
    """The median seconds of each contender's call."""
    for _ in range(rounds):
        for worker in workers.values():
            worker.run_round()
    return {name: statistics.median(worker.samples) for name, worker in workers.items()}


def race(
    row: str,
    job: Workplace,
    makers: dict[str, Maker],
    tolerance: float,
    rounds: int,
    difference: Callable[[Array, Array], float] = relative_error,
) -> dict[str, float]:
    with ExitStack() as stack:
        return take_turns(line_up(stack, row, job, makers, tolerance, difference), rounds)


def format_times(seconds: dict[str, float], peers: list[str], floor: float | None) -> list[str]:
    """Each contender's ms, the speed-up and the share of the floor."""
    best_peer = min((seconds[peer] for peer in peers if peer in seconds), default=None)
    return [
        *(f"{seconds[name] * 1e3:.3g}" if name in seconds else "-" for name in ["axle", *peers]),
        f"{best_peer / seconds['axle']:.2f}x" if best_peer else "-",
        f"{floor / seconds['axle']:.0%}" if floor else "-",
    ]


def print_cells(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(cells: list[str]) -> None:
    print_cells(cells)
    print("|---|" + "--:|" * (len(cells) - 1), flush=True)


def words(text: str) -> list[str]:
    return text.split(",") if text else []


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def common_options(description: str | None) -> argparse.ArgumentParser:
    cpus = len(os.sched_getaffinity(0))
    prog = "tools/bench.sh [--python=PYTHON | --install-peers] [--hub | --sweep]"
    parser = argparse.ArgumentParser(prog=prog, description=description)
    parser.add_argument("--axle", required=True, help="the axle command; tools/bench.sh gives it")
    parser.add_argument("--rows", type=words, default=["*"], help="models, row names or globs, with commas between")
    parser.add_argument("--threads", type=int, choices=range(1, cpus + 1), metavar=f"1..{cpus}", default=cpus)
    parser.add_argument("--rounds", type=positive, default=5, help="turns that each contender gets")
    parser.add_argument("--list", action="store_true", help="name the rows and stop")
    return parser


def table_options(description: str | None, peers: list[str]) -> argparse.ArgumentParser:
    parser = common_options(description)
    parser.add_argument("--peers", type=words, help=f"of {','.join(peers)}; by default all that suit")
    return parser


def choose_rows(rows: Sequence[AnyRow], patterns: list[str]) -> list[AnyRow]:
    def matches(row: AnyRow, pattern: str) -> bool:
        return pattern == getattr(row, "model", None) or fnmatch.fnmatch(row.name, pattern)

    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            sys.exit(f"no row matches '{pattern}'; see --list")
    return [row for row in rows if any(matches(row, pattern) for pattern in patterns)]


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except (WorkerError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))
