"""The bigram example."""

import math
import random
import re
import unittest
from collections import Counter
from itertools import pairwise

from harness import BUILD, Case

DEMO = BUILD / "bin/bigram_demo"


def held_back_loss(text):
    cut = len(text) - len(text) // 10
    pairs, firsts = Counter(pairwise(text[:cut])), Counter(text[: cut - 1])
    losses = [-math.log((pairs[a, b] + 0.02) / (firsts[a] + 256 * 0.02)) for a, b in pairwise(text[cut:])]
    return sum(losses) / len(losses)


class Demo(Case):
    def test_the_loss_is_that_of_the_formula(self):
        # The shortest text, and one that takes a full batch, a part of one and a part of a row.
        for size in [20, 345_678]:
            with self.subTest(size):
                words = random.Random(size).choices(["naïve ", "axes ", "名前 ", "\0", "\r\n"], k=size)
                text = "".join(words).encode()[:size]
                (self.folder / "text").write_bytes(text)
                output = self.execute(DEMO, "text").stdout
                self.assertAlmostEqual(float(re.search(r"loss +(\S+)", output)[1]), held_back_loss(text), places=3)
                self.assertRegex(output, r"speed +[\d.]+ million bytes a second")

    def test_bad_files_are_named(self):
        for path, message in [
            ("absent.txt", "cannot read absent.txt: No such file or directory"),
            (".", "cannot read .: Is a directory"),
            (self.write("short.txt", "x" * 19), "short.txt is too short: it has 19 bytes, and 20 are needed"),
        ]:
            with self.subTest(path):
                self.assertIn(message, self.execute(DEMO, path, status=1).stderr)


if __name__ == "__main__":
    unittest.main()
