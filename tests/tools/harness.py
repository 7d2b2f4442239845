"""What the end-to-end tests share. Each test file takes the build folder, then unittest's own arguments."""

import json
import math
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = Path(sys.argv.pop(1)).resolve()
AXLE = BUILD / "bin/axle"
# Traced once by the build, since tracing takes seconds.
SMALL, AWKWARD, BIGRAM, COUNTER = (
    BUILD / f"tests/tools/{name}.mlir" for name in ["small", "awkward", "bigram", "counter"]
)

STRUCT_CODES = {"F64": "d", "F32": "f", "I64": "q", "I32": "i", "BOOL": "?", "BF16": "H"}
SCALE = {"scale": ("F32", [3], [1, 10, 100])}


def mpirun(ranks):
    """The first words of a job on this machine alone, which may have fewer cores. It is ended if it hangs."""
    options = "--allow-run-as-root --oversubscribe --timeout 300 --mca pml ob1 --mca btl self,vader"
    return ["mpirun", *options.split(), "-n", str(ranks)]


def pack(dtype, values):
    return struct.pack(f"<{len(values)}{STRUCT_CODES[dtype]}", *values)


class Case(unittest.TestCase):
    """Runs programs in an empty folder. A tensor is (dtype, shape, values)."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="axle test, ")))

    def execute(self, *command, status=0, **options):
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **options)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def axle(self, *arguments, **options):
        return self.execute(AXLE, *arguments, **options).stdout

    def install(self, *arguments):
        """An installation that was moved afterwards, and leads nowhere else."""
        self.execute("cmake", "--install", BUILD, "--prefix", self.folder / "first", *arguments)
        prefix = (self.folder / "first").rename(self.folder / "moved")
        self.assertEqual([path for path in prefix.rglob("*") if path.is_symlink()], [])
        for script in prefix.rglob("*.cmake"):
            self.assertNotIn(str(ROOT), script.read_text())
        return prefix

    def assert_refused(self, arguments, *fragments, **options):
        result = self.execute(AXLE, *arguments, status=1, **options)
        self.assertEqual(result.stdout, "")
        for fragment in fragments:
            self.assertIn(fragment, result.stderr)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def write_npy(self, name, dtype, shape, values):
        descr = f"<{dtype[0].lower()}{int(dtype[1:]) // 8}"
        header = repr({"descr": descr, "fortran_order": False, "shape": tuple(shape)}).encode().ljust(117) + b"\n"
        (self.folder / name).write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", 118) + header + pack(dtype, values))
        return name

    def write_safetensors(self, name, tensors):
        header, data = {}, b""
        for key, (dtype, shape, values) in tensors.items():
            start, data = len(data), data + pack(dtype, values)
            header[key] = {"dtype": dtype, "shape": shape, "data_offsets": [start, len(data)]}
        text = json.dumps(header).encode()
        (self.folder / name).write_bytes(struct.pack("<Q", len(text)) + text + data)
        return name

    def read_safetensors(self, name):
        content = (self.folder / name).read_bytes()
        start = 8 + struct.unpack_from("<Q", content)[0]
        tensors = {}
        for key, entry in json.loads(content[8:start]).items():
            if key != "__metadata__":
                layout = f"<{math.prod(entry['shape'])}{STRUCT_CODES[entry['dtype']]}"
                values = struct.unpack_from(layout, content, start + entry["data_offsets"][0])
                tensors[key] = (entry["dtype"], entry["shape"], list(values))
        return tensors
