"""What the scripts refuse before they build. tests/models tests the application that they run."""

import unittest

from harness import ROOT, Case


class Demo(Case):
    def test_bad_arguments_are_named(self):
        for script, arguments, message in [
            ("demo.sh", ["absent.txt"], "cannot read absent.txt"),
            ("demo.sh", ["."], "cannot read ."),
            ("demo.sh", ["a", "b"], "usage: tools/demo.sh [TEXT_FILE]"),
            ("install.sh", [], "usage: tools/install.sh PREFIX"),
            ("install.sh", ["/dev/null/axle"], "cannot write to /dev/null/axle"),
            ("example.sh", ["train", "--set=n_layer=2"], "train takes no --set"),
        ]:
            with self.subTest(arguments):
                self.assertIn(message, self.execute(ROOT / "tools" / script, *arguments, status=1).stderr)


if __name__ == "__main__":
    unittest.main()
