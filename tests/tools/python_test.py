"""DLPack through examples/python, with NumPy and PyTorch."""

import gc
import resource
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import torch
from harness import AXLE, BUILD, ROOT

sys.path.append(str(ROOT / "examples/python"))
from axle_model import AxleError, Session


class Unversioned:
    """An array of a library that is older than DLPack 1.0."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class WithLibrary(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        source = BUILD / "tests/tools/exchange.mlir"
        subprocess.run([AXLE, "compile", source, "--shared", "--cpu=native", f"--out={folder}"], check=True)
        cls.library = folder / "libexchange.so"

    def setUp(self):
        self.session = Session(self.library, "exchange")


class NumPy(WithLibrary):
    def doubled(self, x, **options):
        return self.session.call("forward", x, to=np.from_dlpack, **options)["doubled"]

    def test_every_view_reads_as_its_values(self):
        x = np.arange(120, dtype=np.float32).reshape(10, 12)
        for view in [x, x[3:], x.T, x[::-1, 1::3], x[:, 2:5], x[:1, ::2], x[:, :1], x[:0], np.asfortranarray(x)]:
            with self.subTest(shape=view.shape, strides=view.strides):
                results = self.session.call("forward", view, to=np.from_dlpack)
                self.assertEqual(list(results), ["doubled", "total"])
                np.testing.assert_array_equal(results["doubled"], 2 * view, strict=True)
                self.assertEqual(results["total"], view.sum())

    def test_every_type_that_numpy_has(self):
        for name in ["float64", "float16", "int64", "int32", "int8", "uint8", "bool"]:
            x = np.array([1, 0, 100], name)
            np.testing.assert_array_equal(self.session.call(f"echo_{name}", x, to=np.from_dlpack)["y"], x, strict=True)

    def test_nothing_is_copied(self):
        x, y = np.ones((2, 3), np.float32), np.zeros((4, 3), np.float32)
        self.doubled(x, out={"doubled": y[1:3]})
        self.assertEqual(y[:, 0].tolist(), [0, 2, 2, 0])
        # A copy of the input would not overlap.
        with self.assertRaisesRegex(AxleError, "output 'doubled' overlaps input 'x'"):
            self.doubled(x, out={"doubled": x})
        self.assertFalse(self.doubled(x).flags.owndata)

    def test_read_only_arrays(self):
        x = np.broadcast_to(np.float32(3), (1, 1))
        self.assertEqual(self.doubled(x), 6)
        with self.assertRaisesRegex(AxleError, "output 'doubled' is read-only"):
            self.doubled(np.ones((1, 1), np.float32), out={"doubled": x})

    def test_tensors_without_a_version_pass_in_and_out(self):
        x = np.arange(6, dtype=np.float32).reshape(2, 3)
        references = sys.getrefcount(x)
        results = self.session.call("forward", Unversioned(x), to=lambda output: np.from_dlpack(Unversioned(output)))
        np.testing.assert_array_equal(results["doubled"], 2 * x, strict=True)
        self.assertEqual(sys.getrefcount(x), references)

    def test_mistakes_are_named_and_leave_no_reference(self):
        x = np.ones((2, 3), np.float32)
        references = sys.getrefcount(x)
        for function, inputs, out, message in [
            ("forward", [np.ones((2, 3))], {"doubled": x}, "input 'x' is f64, but must be f32"),
            ("forward", [x.astype(np.int16)], {}, "input 'x' is i16, but must be f32"),
            ("forward", [x], {"doubled": np.ones((3, 2), np.float32).T}, r"has the strides \[1, 2\]"),
            ("forward", [x, x], {}, "takes 3 arguments, but got 4"),
            ("forward", [x], {"y": x}, "forward has no output 'y'; it has doubled, total"),
            ("backward", [x], {}, "no function 'backward'"),
        ]:
            with self.assertRaisesRegex(AxleError, message):
                self.session.call(function, *inputs, to=np.from_dlpack, out=out)
        self.doubled(x)
        inputs = out = None
        gc.collect()
        self.assertEqual(sys.getrefcount(x), references)
        with self.assertRaisesRegex(AxleError, "absent.safetensors"):
            Session(self.library, "exchange", "absent.safetensors")

    def test_outputs_outlive_the_session_and_are_freed_whether_taken_or_not(self):
        x = np.ones((2048, 2048), np.float32)
        kept = self.doubled(x)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for to in [np.from_dlpack, lambda _: None, lambda output: output.__dlpack__()]:
            for _ in range(16):
                self.session.call("forward", x, to=to)
        # Leaking in any one way would take 256 MiB.
        self.assertLess(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, 128 << 10)
        del self.session
        self.assertTrue((kept == 2).all())


class PyTorch(WithLibrary):
    def test_tensors_pass_in_and_out(self):
        x = torch.arange(12.0).reshape(3, 4)
        for view in [x, x.T, x[1:], x[0].expand(2, 4)]:
            self.assertTrue(torch.equal(self.session.call("forward", view, to=torch.from_dlpack)["doubled"], 2 * view))
        y = torch.zeros(3, 4)
        self.assertEqual(self.session.call("forward", x.numpy(), to=np.from_dlpack, out={"doubled": y})["total"], 66)
        self.assertTrue(torch.equal(y, 2 * x))
        narrow = torch.tensor([1.5, -3, 1e30], dtype=torch.bfloat16)
        self.assertTrue(torch.equal(self.session.call("echo_bfloat16", narrow, to=torch.from_dlpack)["y"], narrow))


if __name__ == "__main__":
    unittest.main()
