"""Every kernel of the GPU benchmarks, and of large matrix products, must keep its values in registers."""

import itertools
import re
import shutil
import sys
import unittest

from harness import ROOT, Case

sys.path.append(str(ROOT / "tools/bench"))
from rows import CUDA_ROWS

PRODUCT = """
!x = !axle.tensor<{dtype}, {left}>
!w = !axle.tensor<{dtype}, {right}>
!y = !axle.tensor<{sums}, m = 4104, n = 4104>
module @m {{
  axle.weight "w" : !w
  axle.func "f" {{
    %x = axle.input "x" : !x
    %w = axle.param "w" : !w
    %residual = axle.input "residual" : !y
    %sums = axle.dot %x, %w over ["k"] : (!x, !w) -> !y
    %bent = axle.map {bend} %sums : (!y) -> !y
    %y = axle.map add %bent, %residual : (!y, !y) -> !y
    axle.output "y" %y : !y
  }}
}}
"""


@unittest.skipUnless(shutil.which("ptxas"), "needs ptxas")
class Spills(Case):
    def assert_no_spills(self, *model, gpus=("sm_80", "sm_90a")):
        ptx = self.axle("dump", *model, "--stage=ptx", f"--gpu={gpus[0]}")
        for gpu in gpus:
            report = self.execute("ptxas", "-v", f"-arch={gpu}", self.write("kernels.ptx", ptx)).stderr
            self.assertNotIn("Potential Performance Loss", report)
            uses = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", report)
            self.assertEqual(set(uses), {("0", "0", "0")}, report)

    def test_no_kernel_uses_the_stack(self):
        for row in (row for row in CUDA_ROWS if row.source == "models.cc" and not row.trains):
            with self.subTest(row.name):
                self.assert_no_spills(ROOT / "tools/bench/models.cc", *row.model_flags())

    def test_attention_on_warp_groups_uses_no_stack(self):
        sizes = "--set=dtype=bf16,depth=128"
        self.assert_no_spills(ROOT / "tools/bench/models.cc", "--model=attention", sizes, gpus=["sm_90a"])

    def test_kernels_that_start_early_wait_before_they_read(self):
        flags = ["--model=linear", "--set=dtype=bf16,rows=1,columns=768,depth=768", "--stage=ptx"]
        self.assertNotIn("griddepcontrol", self.axle("dump", ROOT / "tools/bench/models.cc", *flags))
        ptx = self.axle("dump", ROOT / "tools/bench/models.cc", *flags, "--gpu=sm_90a")
        before, after = ptx.split("griddepcontrol.wait;")
        self.assertRegex(before, r"(?s)launch_dependents.*prefetch\.L2")
        self.assertNotIn("ld.global", before)
        self.assertIn("ld.global", after)
        self.assertNotIn("ld.global.nc", after)

    def test_no_matrix_product_uses_the_stack(self):
        # The longer sum has a second set of accumulators.
        layouts = [("m = 4104, k = 4008", "k = 4008, n = 4104"), ("k = 40008, m = 4104", "n = 4104, k = 40008")]
        kinds = [("bf16", "bf16", "f32"), ("f32", "f32", "f32"), ("i8", "i32", "f32"), ("f32", "f32", "int8")]
        for (dtype, sums, precision), (left, right) in itertools.product(kinds, layouts):
            with self.subTest(dtype=dtype, precision=precision, left=left):
                bend = "abs" if sums == "i32" else "tanh"
                text = PRODUCT.format(dtype=dtype, sums=sums, bend=bend, left=left, right=right)
                self.assert_no_spills(self.write("product.mlir", text), f"--precision={precision}")
                if dtype == "bf16":
                    # Beside the masks of partial tiles, this epilogue spills a little on warp groups.
                    whole = text.replace("4104", "4096")
                    self.assert_no_spills(self.write("product.mlir", whole), gpus=["sm_90a"])


if __name__ == "__main__":
    unittest.main()
