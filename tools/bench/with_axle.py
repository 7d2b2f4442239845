"""Axle's entry: a C loop over the generated header, as an application would write it."""

import ctypes
import json
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from job import Array, Contender, Job, Repeat, from_storage

CALLER = """
#include "model.h"

AxleStatus* open_session(const char* weights, int64_t threads, AxleSession** session) {
  AxleModel* model;
  AxleStatus* failure = model_load(&(AxleModelOptions){.path = weights}, &model);
  return failure ? failure : axle_session_create(model, &(AxleSessionOptions){.threads = threads}, session);
}
"""
REPEATER = """
AxleStatus* repeat_FUNCTION(AxleSession* session, void** buffers, int64_t calls) {
  for (int64_t i = 0; i < calls; ++i) {
    AxleStatus* failure = model_FUNCTION(session, ARGUMENTS);
    if (failure) return failure;
  }
  return axle_sync(session);
}
"""
STORAGE = {"f32": np.float32, "bf16": np.uint16}
DTYPE_NAMES = {"float64": "F64", "float32": "F32", "float16": "F16", "uint16": "BF16"}


def write_weights(path: Path, arrays: dict[str, Array]) -> None:
    """As safetensors, whose own package cannot take bf16 from NumPy."""
    header = {}
    end = 0
    for name, array in arrays.items():
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": DTYPE_NAMES[array.dtype.name], "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for array in arrays.values():
            array.tofile(file)


def build_caller(folder: Path, buffer_counts: dict[str, int], extents: tuple[int, ...]) -> ctypes.CDLL:
    source = CALLER
    for function, count in buffer_counts.items():
        arguments = ",".join([*map(str, extents), *(f"buffers[{i}]" for i in range(count))])
        source += REPEATER.replace("FUNCTION", function).replace("ARGUMENTS", arguments)
    command = ["cc", "-O2", "-shared", "-fPIC", "-I.", "-xc", "-", "-o", "caller.so"]
    subprocess.run([*command, "-L.", "-lmodel", "-Wl,-rpath,$ORIGIN"], input=source, text=True, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "caller.so"))


class Library:
    """A session of the folder's libmodel.so. `buffer_counts` has the number of arguments of each function."""

    def __init__(
        self,
        folder: Path,
        buffer_counts: dict[str, int],
        weights: dict[str, Array],
        threads: int,
        extents: tuple[int, ...] = (),
    ) -> None:
        path = folder / "weights.safetensors"
        write_weights(path, weights)
        self.library = build_caller(folder, buffer_counts, extents)
        self.library.axle_status_message.restype = ctypes.c_char_p
        self.session = ctypes.c_void_p()
        self.call("open_session", bytes(path), threads, ctypes.byref(self.session))

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p
        if failure := function(*(ctypes.c_int64(a) if isinstance(a, int) else a for a in arguments)):
            raise RuntimeError(self.library.axle_status_message(ctypes.c_void_p(failure)).decode())

    def bind(self, function: str, inputs: list[Array], outputs: list[Array], first_calls: int = 1) -> Repeat:
        """Fills the outputs by the first calls, and gives what makes more on the same buffers."""
        arrays = [*inputs, *outputs]
        buffers = [ctypes.c_void_p() for _ in arrays]
        for buffer, array in zip(buffers, arrays, strict=True):
            self.call("axle_device_allocate", self.session, array.nbytes, ctypes.byref(buffer))
            self.call("axle_copy_to_device", self.session, buffer, array.ctypes, array.nbytes)
        repeat = partial(self.call, f"repeat_{function}", self.session, (ctypes.c_void_p * len(buffers))(*buffers))
        repeat(first_calls)
        for buffer, array in zip(buffers[len(inputs) :], outputs, strict=True):
            self.call("axle_copy_to_host", self.session, array.ctypes, buffer, array.nbytes)
        return repeat


def generated(job: Job) -> Contender:
    row = job.row
    weights = {operand.name: job.load(operand) for operand in row.operands if operand.is_param}
    output = np.zeros(row.output_shape, STORAGE[row.output_dtype])
    gradients = tuple(np.zeros(operand.shape, STORAGE[row.dtype]) for operand in row.operands[: row.gradients])
    inputs = [job.load(operand) for operand in row.operands if not operand.is_param]
    library = Library(job.folder, {"forward": len(inputs) + 1 + len(gradients)}, weights, job.threads, row.extents)
    repeat = library.bind("forward", inputs, [output, *gradients], max(row.steps, 1))
    return Contender(repeat, from_storage(output), tuple(map(from_storage, gradients)))
