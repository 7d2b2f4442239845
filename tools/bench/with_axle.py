"""Axle's entry: a C loop over the generated header, as an application would write it."""

import ctypes
import json
import subprocess
from pathlib import Path

import numpy as np
from job import Array, Contender, Job, from_storage

CALLER = """
#include "model.h"

AxleStatus* open_session(const char* weights, int64_t threads, AxleSession** session) {
  AxleModel* model;
  AxleStatus* failure = model_load(&(AxleModelOptions){.path = weights}, &model);
  return failure ? failure : axle_session_create(model, &(AxleSessionOptions){.threads = threads}, session);
}

AxleStatus* repeat(AxleSession* session, void** buffers, int64_t calls) {
  for (int64_t i = 0; i < calls; ++i) {
    AxleStatus* failure = model_forward(session, ARGUMENTS);
    if (failure) return failure;
  }
  return axle_sync(session);
}
"""


def write_weights(path: Path, arrays: dict[str, Array], dtype: str) -> None:
    """As safetensors, whose own package cannot take bf16 from NumPy."""
    header = {}
    end = 0
    for name, array in arrays.items():
        header[name] = {"dtype": dtype.upper(), "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for array in arrays.values():
            array.tofile(file)


def build_caller(folder: Path, buffer_count: int) -> ctypes.CDLL:
    arguments = ",".join(f"buffers[{i}]" for i in range(buffer_count))
    command = ["cc", "-O2", "-shared", "-fPIC", "-I.", f"-DARGUMENTS={arguments}", "-xc", "-", "-o", "caller.so"]
    subprocess.run([*command, "-L.", "-lmodel", "-Wl,-rpath,$ORIGIN"], input=CALLER, text=True, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "caller.so"))


def generated(job: Job) -> Contender:
    row = job.row
    weights = job.folder / "weights.safetensors"
    write_weights(weights, {o.name: job.load(o) for o in row.operands if o.is_param}, row.dtype)
    output = np.zeros(row.output_shape, np.uint16 if row.output_dtype == "bf16" else np.float32)
    gradients = tuple(np.zeros(operand.shape, np.float32) for operand in row.operands[: row.gradients])
    inputs = [job.load(operand) for operand in row.operands if not operand.is_param]
    arrays = [*inputs, output, *gradients]
    library = build_caller(job.folder, len(arrays))
    library.axle_status_message.restype = ctypes.c_char_p

    def call(name: str, *arguments: object) -> None:
        function = getattr(library, name)
        function.restype = ctypes.c_void_p
        if failure := function(*(ctypes.c_int64(a) if isinstance(a, int) else a for a in arguments)):
            raise RuntimeError(library.axle_status_message(ctypes.c_void_p(failure)).decode())

    session = ctypes.c_void_p()
    call("open_session", bytes(weights), job.threads, ctypes.byref(session))
    buffers = [ctypes.c_void_p() for _ in arrays]
    for buffer, array in zip(buffers, arrays, strict=True):
        call("axle_device_allocate", session, array.nbytes, ctypes.byref(buffer))
        call("axle_copy_to_device", session, buffer, array.ctypes, array.nbytes)
    table = (ctypes.c_void_p * len(buffers))(*buffers)
    call("repeat", session, table, max(row.steps, 1))
    for buffer, array in zip(buffers[len(inputs) :], arrays[len(inputs) :], strict=True):
        call("axle_copy_to_host", session, array.ctypes, buffer, array.nbytes)
    return Contender(lambda calls: call("repeat", session, table, calls), from_storage(output), gradients)
