"""Axle's entry for whole models: hub_caller.cc, the model's object and the runtime, linked into one library."""

import ctypes
import subprocess
import weakref
from pathlib import Path

import numpy as np
from hub_rows import FIRST_TOKEN, Call, HubJob
from job import Array, Contender

HERE = Path(__file__).resolve().parent


def model_arguments(job: HubJob) -> list[str]:
    source = HERE.parent.parent / f"examples/models/{job.row.model}.cc"
    files = [f"--config={job.checkpoint}/config.json", f"--weights={job.checkpoint}"]
    return [str(source), *files, f"--precision={job.row.precision}"]


def compile_model(axle: str, job: HubJob, *flags: str) -> None:
    subprocess.run([axle, "compile", *model_arguments(job), f"--out={job.folder}", *flags], check=True)


def link_caller(job: HubJob) -> Path:
    flags = [
        "-std=c++23",
        "-O2",
        "-shared",
        "-fPIC",
        "-s",
        "-fvisibility=hidden",
        "-Wl,--gc-sections,--exclude-libs=ALL",
    ]
    name = job.row.model
    flags += [f"-DMODEL={name}", f'-DMODEL_HEADER="{name}.h"', f"-D{job.row.task.upper()}"]
    inputs = [str(HERE / "hub_caller.cc"), f"{name}.o", "libaxle_runtime.a"]
    subprocess.run(["c++", *flags, "-I.", *inputs, "-o", "caller.so"], cwd=job.folder, check=True)
    return job.folder / "caller.so"


def generated(job: HubJob) -> Contender:
    library = ctypes.CDLL(str(link_caller(job)))
    row = job.row

    def bind(name: str, *arguments: object) -> Call:
        function = getattr(library, name)
        function.restype = ctypes.c_char_p

        def call() -> Array:
            if message := function(*arguments):
                raise RuntimeError(message.decode())
            return output

        return call

    output: Array
    if row.task == "classify":
        inputs, output = [job.pixels], np.zeros((row.batch, len(job.config["id2label"])), "f4")
    else:
        inputs = [job.ids.astype(np.int32), np.full(row.batch, row.tokens, np.int32)]
        shape = (row.batch, job.config["hidden_size"]) if row.task == "embed" else job.ids.shape
        output = np.zeros(shape, "f4" if row.task == "embed" else "i4")
        output = output[0] if row.task == "decode" else output

    def load() -> Call:
        session = ctypes.c_void_p()
        bind("open_session", bytes(job.checkpoint), job.threads, ctypes.byref(session))()
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in [*inputs, output]]
        if row.task == "decode":
            call = bind("generate", session, FIRST_TOKEN, row.tokens, pointers[-1])
        elif row.task == "classify":
            call = bind("classify", session, row.batch, *pointers)
        else:
            call = bind(row.task, session, row.batch, row.tokens, *pointers)
        weakref.finalize(call, library.close_session, session)
        return call

    return job.contender(load)
