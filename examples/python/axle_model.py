"""Calls a library from `axle compile --shared` on arrays of NumPy, PyTorch or whatever else speaks DLPack.

It needs only the standard library, so copy it into your project.
"""

import contextlib
import ctypes
import os
import weakref
from collections.abc import Callable, Mapping
from ctypes import byref, c_char_p, c_int64, c_void_p, py_object
from typing import Any

VERSIONED, UNVERSIONED = b"dltensor_versioned", b"dltensor"
# A capsule keeps the address of its name, so this must outlive every capsule.
TAKEN = {VERSIONED: b"used_dltensor_versioned", UNVERSIONED: b"used_dltensor"}
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
is_named = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
rename = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
address_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class AxleError(RuntimeError):
    pass


class Session:
    """The model `name` of a library, with weights from a safetensors file or folder, or else its initialisers."""

    def __init__(
        self, library: str | os.PathLike[str], name: str, weights: str | os.PathLike[str] | None = None
    ) -> None:
        self.library = ctypes.CDLL(os.path.abspath(library))
        self.library.axle_status_message.restype = self.library.axle_output_name.restype = c_char_p
        self.library.axle_find_function.restype = c_int64
        self.program = byref(ctypes.c_char.in_dll(self.library, f"{name}_program"))
        # AxleModelOptions starts with the path, and zero is the default of the other fields.
        options = (c_char_p * 32)(None if weights is None else os.fsencode(weights))
        model, self.handle = c_void_p(), c_void_p()
        self.check("axle_model_load", self.program, options, byref(model))
        try:
            self.check("axle_session_create", model, None, byref(self.handle))
        finally:
            self.library.axle_model_destroy(model)
        weakref.finalize(self, self.library.axle_session_destroy, self.handle)

    def call(
        self, function: str, *inputs: Any, to: Callable[[Any], Any], out: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Gives the outputs by name. Those in `out` are written there, and `to`, a `from_dlpack`, makes the others."""
        number = c_int64(self.library.axle_find_function(self.program, function.encode()))
        if number.value < 0:
            raise AxleError(f"the model has no function {function!r}")
        names: list[str] = []
        while name := self.library.axle_output_name(self.program, number, c_int64(len(names))):
            names.append(name.decode())
        results = dict(out or {})
        if unknown := results.keys() - names:
            raise AxleError(f"{function} has no output {min(unknown)!r}; it has {', '.join(names)}")

        arrays = [*inputs, *map(results.get, names)]
        tensors = (c_void_p * len(arrays))()
        try:
            for i, array in enumerate(arrays):
                tensors[i] = None if array is None else self.take(export(array))
            self.check("axle_call_dlpack", self.handle, number, tensors, c_int64(len(tensors)))
            self.check("axle_sync", self.handle)
            device = next((array.__dlpack_device__() for array in arrays if array is not None), (1, 0))
            for i, name in enumerate(names, len(inputs)):
                if arrays[i] is None:
                    with contextlib.closing(Output(self, c_void_p(tensors[i]), device)) as output:
                        tensors[i] = None
                        results[name] = to(output)
        finally:
            for tensor in tensors:
                self.library.axle_dlpack_free(c_void_p(tensor))
        return {name: results[name] for name in names}

    def check(self, name: str, *arguments: Any) -> None:
        """Calls a function of <axle/runtime.h> that gives a status."""
        function = getattr(self.library, name)
        function.restype = c_void_p
        if status := c_void_p(function(*arguments)):
            message = self.library.axle_status_message(status).decode(errors="replace")
            self.library.axle_status_free(status)
            raise AxleError(message)

    def take(self, capsule: Any) -> c_void_p:
        """The tensor in a capsule of either form, which is then ours to free."""
        form = VERSIONED if is_named(capsule, VERSIONED) else UNVERSIONED
        tensor = c_void_p(address_in(capsule, form))
        if form == UNVERSIONED:
            self.check("axle_dlpack_add_version", c_void_p(tensor.value), byref(tensor))
        rename(capsule, TAKEN[form])
        return tensor


def export(array: Any) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:  # from a library that is older than DLPack 1.0
        return array.__dlpack__()


class Output:
    """What `from_dlpack` is given. Closing it frees the tensor unless that has taken it."""

    def __init__(self, session: Session, tensor: c_void_p, device: tuple[int, int]) -> None:
        self.session, self.tensor, self.device = session, tensor, device
        self.capsule: Any = None

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: Any) -> Any:
        if not self.tensor:
            raise BufferError("an output can be taken once, and only within `to`")
        if max_version is not None and max_version[0] >= 1:
            self.capsule = new_capsule(self.tensor, VERSIONED, None)
        else:
            unversioned = c_void_p()
            self.session.check("axle_dlpack_drop_version", self.tensor, byref(unversioned))
            self.capsule = new_capsule(unversioned, UNVERSIONED, None)
        self.tensor = c_void_p()
        return self.capsule

    def close(self) -> None:
        if is_named(self.capsule, VERSIONED) or is_named(self.capsule, UNVERSIONED):
            self.tensor = self.session.take(self.capsule)
        self.session.library.axle_dlpack_free(self.tensor)
        self.tensor = c_void_p()
