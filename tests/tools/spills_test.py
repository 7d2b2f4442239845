"""Every kernel of the GPU benchmarks must keep its values in registers."""

import re
import shutil
import sys
import unittest

from harness import ROOT, Case

sys.path.append(str(ROOT / "tools/bench"))
from rows import CUDA_ROWS


@unittest.skipUnless(shutil.which("ptxas"), "needs ptxas")
class Spills(Case):
    def test_no_kernel_uses_the_stack(self):
        for row in CUDA_ROWS:
            with self.subTest(row.name):
                ptx = self.axle("dump", ROOT / "tools/bench/models.cc", *row.model_flags(), "--stage=ptx")
                for gpu in ["sm_80", "sm_90a"]:
                    report = self.execute("ptxas", "-v", f"-arch={gpu}", self.write("kernels.ptx", ptx)).stderr
                    uses = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", report)
                    self.assertEqual(set(uses), {("0", "0", "0")}, report)


if __name__ == "__main__":
    unittest.main()
