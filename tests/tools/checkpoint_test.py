"""Saving and resuming a training run with `axle run`."""

import shutil
import subprocess
import time
import unittest

from harness import AXLE, BUILD, HERE, Case

# learner.cc after seven calls with --seed=5. Never write it anew: every later version must open it whole.
FIRST_FORMAT = HERE / "checkpoints/version1.safetensors"
INPUTS = "--inputs=ids=ids.npy"


class Checkpoints(Case):
    @classmethod
    def setUpClass(cls):
        out = BUILD / "tests/tools/learner"
        subprocess.run([AXLE, "compile", f"{out}.mlir", "--cpu=native", "--shared", f"--out={out}"], check=True)
        cls.learner = out / "liblearner.so"

    def setUp(self):
        super().setUp()
        self.write_npy("ids.npy", "I32", [5], [1, 5, 5, 9, 2])

    def train(self, calls, name, *flags, model=None):
        self.axle("run", model or self.learner, INPUTS, f"--repeat={calls}", f"--save={name}", *flags)
        return (self.folder / name).read_bytes()

    def test_a_resumed_run_continues_bit_for_bit(self):
        emulated = ["--target=cuda-emulated", "--shared", "--out=."]
        self.axle("compile", BUILD / "tests/tools/learner.mlir", *emulated)
        for model in [self.learner, "./liblearner.so"]:
            with self.subTest(model):
                whole = self.train(16, "whole", "--seed=5", model=model)
                # Half way through an accumulated step.
                self.assertNotEqual(self.train(7, "parts", "--seed=5", model=model), whole)
                self.assertEqual(self.train(9, "parts", "--weights=parts", model=model), whole)
                self.assertNotEqual(self.train(16, "other", "--seed=6", model=model), whole)

    def test_the_first_format_opens_whole(self):
        self.axle("run", self.learner, "--function=peek", f"--weights={FIRST_FORMAT}", "--save=copy")
        self.assertEqual(self.read_safetensors("copy"), self.read_safetensors(FIRST_FORMAT))
        self.train(9, "resumed", f"--weights={FIRST_FORMAT}")
        self.train(16, "whole", "--seed=5")
        resumed, whole = self.read_safetensors("resumed"), self.read_safetensors("whole")
        self.assertEqual(resumed["optim.steps"], ("I64", [], [8]))
        for found, expected in zip(resumed["table"][2], whole["table"][2], strict=True):
            self.assertAlmostEqual(found, expected, places=2)

    def test_a_newer_format_is_refused(self):
        newer = FIRST_FORMAT.read_bytes().replace(b'"axle.version":"1"', b'"axle.version":"2"')
        (self.folder / "newer").write_bytes(newer)
        message = '\'newer\' has format version "2", but this runtime reads version "1"'
        self.assert_refused(["run", self.learner, INPUTS, "--weights=newer", "--save=newer"], message)
        self.assertEqual((self.folder / "newer").read_bytes(), newer)

    def test_state_is_given_whole_or_not_at_all(self):
        tensors = self.read_safetensors(FIRST_FORMAT)
        params = {name: tensors[name] for name in ["table", "mix", "gain"]}
        moment = tensors["optim.table.exp_avg"]
        partial = [{name: tensors[name] for name in tensors if name != lost} for lost in tensors.keys() - params.keys()]
        renamed = [params | {name: moment} for name in ["optim.m", "state.0.exp_avg", "adam.table.first"]]
        for given in partial + renamed:
            weights = "--weights=" + self.write_safetensors("given", given)
            self.assert_refused(["run", self.learner, INPUTS, weights], "belongs to a training run, but the state '")

        del tensors["optim.table.exp_avg"]
        for given, flags, steps in [(params | {"mask": moment}, [], 1), (tensors, ["--allow-missing=optim.table"], 4)]:
            self.train(2, "saved", "--weights=" + self.write_safetensors("given", given), *flags)
            self.assertEqual(self.read_safetensors("saved")["optim.steps"][2], [steps])

    def test_a_kill_during_saving_loses_nothing(self):
        self.axle("compile", HERE / "learner.cc", "--set=vocab=200000", "--cpu=native", "--shared", "--out=.")
        command = [AXLE, "run", "./liblearner.so", INPUTS, "--repeat=2", "--weights=run", "--save=run"]
        before = self.train(2, "before", model="./liblearner.so")
        after = self.train(2, "after", "--weights=before", model="./liblearner.so")
        interrupted = 0
        for attempt in range(200):
            shutil.copy(self.folder / "before", self.folder / "run")
            with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None and not any(self.folder.glob(".axle-*.tmp")):
                    pass
                time.sleep(attempt % 5 * 0.002)
                process.kill()
            self.assertTrue((self.folder / "run").read_bytes() in (before, after))
            for leftover in list(self.folder.glob(".axle-*.tmp")):
                interrupted += 1
                self.assertTrue(self.train(2, "run", "--weights=run", model="./liblearner.so") == after)
                leftover.unlink()
            if interrupted == 10:
                break
        self.assertEqual(interrupted, 10)


if __name__ == "__main__":
    unittest.main()
