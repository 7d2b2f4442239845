"""Times whole models from the hub beside their peers and prints Markdown tables. The method is in docs/speed.md."""

import argparse
import importlib.util
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
from fetch import fetch
from hub_rows import ROWS, HubJob
from hub_with_axle import compile_model, link_caller, model_arguments
from job import Array
from numpy.typing import ArrayLike
from race import (
    KEEP_FREED_MEMORY,
    choose_rows,
    favour_peers,
    format_times,
    log,
    print_cells,
    print_heading,
    race,
    relative_error,
    run,
    table_options,
)
from safetensors import safe_open
from worker import Worker, WorkerError

CONTENDERS = {
    "axle": ("hub_with_axle", "generated"),
    "eager": ("hub_with_torch", "eager"),
    "compile": ("hub_with_torch", "compiled"),
    "aoti": ("hub_with_torch", "aot_inductor"),
    "onnx": ("hub_with_engines", "onnx_runtime"),
    "ctranslate2": ("hub_with_engines", "ctranslate"),
    "llama.cpp": ("hub_with_engines", "llama_cpp"),
}
PEERS = [name for name in CONTENDERS if name != "axle"]
# Those that have the task at the precision, on the CPU.
SUITABLE_PEERS = {
    ("embed", "f32"): ["eager", "compile", "aoti", "onnx", "ctranslate2"],
    ("embed", "int8"): ["onnx", "ctranslate2"],
    ("decode", "f32"): ["eager", "compile", "ctranslate2", "llama.cpp"],
    ("decode", "bf16"): ["eager", "compile", "llama.cpp"],
    ("decode", "int8"): ["ctranslate2", "llama.cpp"],
    ("classify", "f32"): ["eager", "compile", "onnx"],
    ("translate", "int8"): ["onnx", "ctranslate2"],
}
WEIGHT_BYTES = {"f32": 4, "bf16": 2, "int8": 1}
# Loading would include torch.compile's compiling.
LOADING_PEERS = ["eager", "aoti", "onnx", "ctranslate2"]
# Each peer's package, and its main library relative to that.
LIBRARIES = {
    "aoti": ("torch", "lib/libtorch_cpu.so"),
    "onnx": ("onnxruntime", "capi/libonnxruntime.so*"),
    "ctranslate2": ("ctranslate2", "../ctranslate2.libs/libctranslate2*"),
}


def least_work(job: HubJob) -> tuple[int, int]:
    """The weights and operations of one step or batch: each element of its matrices meets each token."""
    row = job.row
    if row.task == "classify":
        from hub_with_torch import classifier_work

        return classifier_work(job)
    with safe_open(job.checkpoint / "model.safetensors", "numpy") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    # Of these a few rows are read, or none. A decoder's table of words is also its last matrix.
    unread = ("embeddings.", "pooler.", "wpe.")
    elements = sum(
        math.prod(shape) for name, shape in shapes.items() if len(shape) == 2 and not name.startswith(unread)
    )
    if row.task == "decode":
        return elements, 2 * elements
    attention = 4 * row.tokens * job.config["hidden_size"] * job.config["num_hidden_layers"]
    return elements, (2 * elements + attention) * row.batch * row.tokens


def floor_seconds(job: HubJob, options: argparse.Namespace) -> float:
    row = job.row
    elements, operations = least_work(job)
    decodes = row.task == "decode"

    # The ceilings are measured over as many bytes as this call touches.
    arrays: dict[str, ArrayLike]
    if row.task == "classify":
        arrays = {"pixels": job.pixels}
    else:
        arrays = {"id": 0, "start": 0} if decodes else {"ids": job.ids, "lengths": [row.tokens] * row.batch}
    for name, values in arrays.items():
        np.save(job.path_of(name), values)
    flags = ["--inputs=" + ",".join(f"{name}={job.path_of(name)}" for name in arrays), f"--threads={job.threads}"]
    flags += ["--function=decode"] if decodes else []
    report = json.loads(subprocess.check_output([options.axle, "bench", *model_arguments(job), *flags, "--json"]))
    reading = WEIGHT_BYTES[row.precision] * elements / report["read_bytes_per_second"]
    return float(max(reading, operations / report["peak_operations_per_second"]))


def comparison(job: HubJob) -> tuple[float, Callable[[Array, Array], float]]:
    """A tolerance, and the measure of two outputs that it bounds."""
    if job.row.precision == "f32":
        return 1e-4 if job.row.task in ("embed", "classify") else 0, relative_error
    if job.row.task == "embed":
        return 0.1, lambda found, expected: float(1 - (found * expected).sum(-1).min())
    # Each rounds in its own way, so their texts part at the first near tie.
    from hub_with_torch import regret_in_f32

    regret = regret_in_f32(job)
    return 0.5, lambda found, expected: max(regret(found), regret(expected))


def time_calls(job: HubJob, options: argparse.Namespace) -> list[str]:
    row = job.row
    suitable = LOADING_PEERS if row.kind == "load" else SUITABLE_PEERS[row.task, row.precision]
    makers = {name: CONTENDERS[name] for name in ["axle", *(peer for peer in options.peers if peer in suitable)]}
    compile_model(options.axle, job, "--cpu=native")
    tolerance, difference = comparison(job)
    with mock.patch.dict(os.environ):
        # A program that starts has no freed memory to reuse.
        for variable in KEEP_FREED_MEMORY if row.kind == "load" else []:
            del os.environ[variable]
        seconds = race(row.name, job, makers, tolerance, options.rounds, difference)
    steps = row.tokens if row.task == "decode" else 1
    # The peak rate is f32's, so it bounds no narrow products.
    has_floor = row.kind == "call" and (row.precision == "f32" or row.task == "decode")
    floor = floor_seconds(job, options) if has_floor else None
    return format_times({name: total / steps for name, total in seconds.items()}, options.peers, floor)


def time_compiling(job: HubJob, options: argparse.Namespace) -> str:
    def seconds(*flags: str) -> float:
        start = time.perf_counter()
        compile_model(options.axle, job, "--cpu=native", "--no-runtime", *flags)
        return time.perf_counter() - start

    layers = job.config["num_hidden_layers"]
    usual = statistics.median(seconds() for _ in range(options.rounds))
    deep = statistics.median(seconds(f"--set=num_hidden_layers={8 * layers}") for _ in range(options.rounds))
    line = f"axle {usual:.2f} s, and {deep:.2f} s ({deep / usual:.2f}x) with {8 * layers} layers for {layers}"
    if "aoti" in options.peers:
        try:
            Worker("aoti", CONTENDERS["aoti"], job).close()
            line += f"; aoti {np.load(job.path_of('aoti_seconds')):.1f} s"
        except WorkerError as failure:
            log(f"{job.row.name}: aoti cannot run: {failure}")
    return line


def weigh_code(job: HubJob, options: argparse.Namespace) -> str:
    compile_model(options.axle, job)
    files = {"axle": link_caller(job)}
    for peer, (package, pattern) in LIBRARIES.items():
        if peer in options.peers and (spec := importlib.util.find_spec(package)) and spec.origin:
            files.update((peer, path) for path in Path(spec.origin).parent.glob(pattern))
    return "; ".join(f"{name} {path.stat().st_size / 1e6:.3g} MB" for name, path in files.items())


def main() -> None:
    parser = table_options(__doc__, PEERS)
    options = parser.parse_args()
    options.peers = PEERS if options.peers is None else options.peers
    if not set(options.peers) <= set(PEERS):
        parser.error(f"the peers are {','.join(PEERS)}")
    rows = choose_rows(ROWS, options.rows)
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return
    checkpoints = {repository: fetch(repository) for repository in {row.repository for row in rows}}
    favour_peers(options.threads)
    # The peers' progress bars also leave locks behind when their workers are killed.
    os.environ.update(TQDM_DISABLE="1", TRANSFORMERS_VERBOSITY="error", PYTHONWARNINGS="ignore:resource_tracker")
    if any(row.kind in ("call", "load") for row in rows):
        print(f"Median ms per call, or per decoded token, on cpu, {options.threads} threads, f32 unless said.\n")
        print_heading(["row", "axle", *options.peers, "speed-up", "share of floor"])
    for row in rows:
        log(f"{row.name} ...")
        with tempfile.TemporaryDirectory() as folder:
            job = HubJob(options.threads, Path(folder), row, checkpoints[row.repository])
            if row.kind in ("call", "load"):
                print_cells([row.name, *time_calls(job, options)])
            else:
                measure = time_compiling if row.kind == "compile" else weigh_code
                print(f"\n{row.name}: {measure(job, options)}", flush=True)


if __name__ == "__main__":
    run(main)
