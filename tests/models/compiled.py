"""Calls the functions of an example model from Python, through the runtime's C interface."""

import ctypes
import subprocess

import numpy as np
from harness import AXLE, ROOT

DTYPES = {np.dtype(np.float32): 1, np.dtype(np.int64): 4, np.dtype(np.int32): 5}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int64),
        ("extents", ctypes.c_void_p),
    )


class ModelOptions(ctypes.Structure):
    # The path, and room for the other fields, whose default is zero.
    _fields_ = (("path", ctypes.c_char_p), ("others", ctypes.c_int64 * 15))


class Session:
    """Of examples/models/NAME.cc, compiled into `out` for a checkpoint's folder."""

    def __init__(self, name, checkpoint, out, target="cpu", precision="f32", settings=None):
        flags = [f"--config={checkpoint}/config.json", f"--weights={checkpoint}", f"--target={target}", f"--out={out}"]
        flags += [f"--precision={precision}", *(["--cpu=native"] if target == "cpu" else [])]
        flags += [f"--set={settings}"] if settings else []
        subprocess.run([AXLE, "compile", ROOT / f"examples/models/{name}.cc", "--shared", *flags], check=True)
        self.library = ctypes.CDLL(f"{out}/lib{name}.so")
        self.library.axle_status_message.restype = ctypes.c_char_p
        self.program = ctypes.byref(ctypes.c_char.in_dll(self.library, f"{name}_program"))
        model, self.session = ctypes.c_void_p(), ctypes.c_void_p()
        self.run("axle_model_load", self.program, ctypes.byref(ModelOptions(bytes(checkpoint))), ctypes.byref(model))
        self.run("axle_session_create", model, None, ctypes.byref(self.session))
        self.library.axle_model_destroy(model)

    def close(self):
        self.library.axle_session_destroy(self.session)

    def run(self, name, *arguments):
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p
        if failure := function(*arguments):
            raise RuntimeError(self.library.axle_status_message(ctypes.c_void_p(failure)).decode())

    def call(self, function, *ids, shape=None):
        """Takes integers, and gives floats of that shape, if any."""
        arrays = [np.array(values, np.int32) for values in ids] + ([np.empty(shape, np.float32)] if shape else [])
        self.call_on(function, *arrays)
        return arrays[-1] if shape else None

    def call_on(self, function, *arrays):
        """Takes the inputs and then the outputs."""
        extents = [np.array(array.shape, np.int64) for array in arrays]
        tensors = [
            Tensor(a.ctypes.data, DTYPES[a.dtype], a.ndim, e.ctypes.data) for a, e in zip(arrays, extents, strict=True)
        ]
        position = self.library.axle_find_function(self.program, function.encode())
        count = len(tensors)
        self.run(
            "axle_call_host", self.session, ctypes.c_int64(position), (Tensor * count)(*tensors), ctypes.c_int64(count)
        )
