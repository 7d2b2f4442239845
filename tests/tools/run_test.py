"""axle run and axle bench."""

import json
import math
import unittest

from harness import AXLE, BIGRAM, COUNTER, SCALE, SMALL, Case

X = ("F32", [2, 3], [1, 2, 3, 4, 5, 6])
RESULTS = {"y": ("F32", [2, 3], [1, 20, 300, 4, 50, 600]), "total": ("F32", [], [21])}
PRINTED = "y: f32[row = 2, column = 3]\n  row 0: 1 20 300\n  row 1: 4 50 600\ntotal: f32[] = 21\n"


class Run(Case):
    def setUp(self):
        super().setUp()
        self.write_safetensors("w.safetensors", SCALE)
        self.write_safetensors("in.safetensors", {"x": X})
        self.small = ["run", SMALL, "--weights=w.safetensors"]

    def divide(self, numerators, divisors):
        self.write_npy("n.npy", "I64", [len(numerators)], numerators)
        self.write_npy("d.npy", "I64", [len(divisors)], divisors)
        return [*self.small, "--function=divide", "--inputs=numerator=n.npy,divisor=d.npy"]

    def test_every_target_writes_the_results(self):
        for target in ["cpu", "cuda-emulated", "reference"]:
            with self.subTest(target):
                flags = ["--inputs=in.safetensors", f"--outputs={target}", f"--target={target}", "--repeat=3"]
                self.assertEqual(self.axle(*self.small, *flags), "")
                self.assertEqual(self.read_safetensors(target), RESULTS)

    def test_state_lasts_through_repeats_and_checkpoints(self):
        start = self.write_safetensors("start", {"count": ("I32", [], [7])})
        self.assertIn("state seen: i32[key = up_to(5)]", self.axle("check", COUNTER))
        first = self.axle("run", COUNTER, f"--weights={start}", "--repeat=3", "--save=saved")
        self.assertEqual(first, "seen: i32[key = 3]\n  7 8 9\n")
        self.assertEqual(self.read_safetensors("saved"), {"count": ("I32", [], [10]), "seen": ("I32", [3], [7, 8, 9])})
        self.assertEqual(self.axle("run", COUNTER, "--weights=saved"), "seen: i32[key = 4]\n  7 8 9 10\n")
        self.assert_refused(["run", COUNTER, "--weights=saved", "--repeat=3"], "IndexOutOfRange", "its bound is 5")
        self.assertEqual(json.loads(self.axle("bench", COUNTER, "--repeat=9", "--json"))["calls"], 9)

    def test_results_are_printed_with_their_axes(self):
        self.assertEqual(self.axle(*self.small, "--inputs=in.safetensors"), PRINTED)
        self.assertEqual(
            self.axle(*self.divide([7, -8], [2, 4])),
            "quotient: i32[row = 2]\n  3 -2\nexact: bool[row = 2]\n  false true\n",
        )
        self.assertEqual(self.axle(*self.divide([], [])), "quotient: i32[row = 0]\nexact: bool[row = 0]\n")

    def test_a_large_result_shows_its_corners(self):
        self.write_npy("x.npy", "F64", [2000, 3], [row for row in range(2000) for _ in range(3)])
        lines = self.axle(*self.small, "--inputs=x=x.npy").splitlines()
        self.assertEqual(lines[3:6], ["  row 2: 2 20 200", "  ...", "  row 1997: 1997 19970 199700"])
        self.assertEqual(len(lines), 9)

    def test_inputs_are_aligned_by_recorded_names(self):
        source = """#include <axle/axle.h>
            AXLE_MODEL(flip, b) {
              constexpr axle::Axis<"row"> row;
              constexpr axle::Axis<"column"> column;
              b.output("x", b.input<axle::f32>("z", row = 2, column = 3), column, row);
            }"""
        self.write_npy("z.npy", *X)
        self.axle("run", self.write("flip.cc", source), "--inputs=z=z.npy", "--outputs=flipped.safetensors")
        self.assertEqual(self.read_safetensors("flipped.safetensors"), {"x": ("F32", [3, 2], [1, 4, 2, 5, 3, 6])})
        self.assertEqual(self.axle(*self.small, "--inputs=flipped.safetensors"), PRINTED)

    def test_saved_params_load_again(self):
        self.axle(*self.small, "--inputs=in.safetensors", "--save=saved.safetensors")
        self.assertEqual(self.read_safetensors("saved.safetensors"), SCALE)
        self.assertEqual(self.axle("run", SMALL, "--weights=saved.safetensors", "--inputs=in.safetensors"), PRINTED)

    def test_other_tensors_of_the_input_file_are_named(self):
        self.write_safetensors("both.safetensors", {"x": X, **SCALE})
        result = self.execute(AXLE, *self.small, "--inputs=both.safetensors")
        self.assertEqual(result.stdout, PRINTED)
        self.assertIn("forward has no input for these tensors of both.safetensors: scale", result.stderr)

    def test_bad_inputs_are_named(self):
        self.write_npy("x.npy", *X)
        self.write_npy("wide.npy", "F32", [1, 4], [0] * 4)
        for flags, fragment in [
            ([], "inputs of forward are missing from --inputs: x: f32[row = up_to(2000), column = 3]"),
            (["--inputs=z=x.npy"], "there is no input 'z' in forward(x: f32["),
            (["--inputs=x=x.npy,x=x.npy"], "'x' is given twice"),
            (["--inputs=x=x.npy,x.npy"], "expected name=file.npy, found 'x.npy'"),
            (["--inputs=x.npy"], "say which input the file is for: name=x.npy"),
            (["--inputs=x=absent.npy"], "absent.npy"),
            (["--inputs=x=wide.npy"], "ShapeMismatch"),
            (["--function=train"], "small has no function 'train'; choose with --function from: forward, divide"),
            (["--inputs=x=x.npy", "--outputs=absent/out.safetensors"], "absent/out.safetensors"),
        ]:
            with self.subTest(flags):
                self.assert_refused([*self.small, *flags], fragment)
        self.assert_refused(["run", SMALL, "--inputs=x=x.npy"], "scale", "give --weights")
        self.assert_refused(self.divide([2**32], [1]), "numerator", "4294967296")

    def test_a_failed_call_writes_nothing(self):
        self.assert_refused([*self.divide([1], [0]), "--outputs=out.safetensors"], "DivisionByZero", "small.cc:")
        self.assertFalse((self.folder / "out.safetensors").exists())

    def test_a_compiled_library_runs_under_any_name(self):
        self.axle("compile", SMALL, "--out=out", "--shared")
        (self.folder / "out/libsmall.so").rename(self.folder / "renamed.so")
        self.assertEqual(self.axle("run", "renamed.so", "--weights=w.safetensors", "--inputs=in.safetensors"), PRINTED)
        self.assertEqual(json.loads(self.axle("bench", "renamed.so", "--json", "--repeat=1"))["model"], "small")
        self.assert_refused(["run", "renamed.so", "--target=cuda"], "renamed.so was compiled for cpu, not cuda")
        self.assert_refused(["dump", "renamed.so"], "only run and bench take a library")

    def test_uniform_logits_cost_the_log_of_the_classes(self):
        self.write_safetensors("table.safetensors", {"table": ("F32", [256, 256], [0] * 65536)})
        self.write_safetensors("text", {"ids": ("I64", [1, 2], [0, 255]), "targets": ("I64", [2, 1], [255, 7])})
        self.axle("run", BIGRAM, "--weights=table.safetensors", "--inputs=text", "--outputs=loss")
        self.assertAlmostEqual(self.read_safetensors("loss")["loss"][2][0], math.log(256), places=5)


class Bench(Case):
    def bench(self, *arguments):
        return json.loads(self.axle("bench", *arguments, "--json", "--repeat=2"))

    def test_json_describes_the_call(self):
        report = self.bench(BIGRAM, "--threads=1")
        self.assertEqual((report["threads"], report["calls"], report["kernels"]), (1, 2, len(report["launches"])))
        self.assertGreater(report["median_ms"], 0)
        self.assertGreater(report["floor_ms"], 0)
        self.assertLess(report["workspace_bytes"], 1 << 20)
        self.assertRegex(report["launches"][0]["source"], r"bigram\.cc:\d+")

    def test_text_has_the_profile(self):
        text = self.axle("bench", BIGRAM, "--repeat=2")
        self.assertRegex(text, r"(?s)time .* ms.*floor .*% of that time.*workspace .*bigram\.cc:\d+")

    def test_the_profile_shares_out_the_launches(self):
        report = self.bench(BIGRAM)
        profile, launches = report["profile"], report["launches"]
        for group in profile:
            members = [one for one in launches if (one["source"], one["kernel"]) == (group["source"], group["kernel"])]
            ms, floor_ms = (sum(one[key] for one in members) for key in ("median_ms", "floor_ms"))
            self.assertEqual(group["launches"], len(members))
            self.assertAlmostEqual(group["share_of_time"], ms / sum(one["median_ms"] for one in launches))
            self.assertAlmostEqual(group["share_of_floor"], floor_ms / ms)
        shares = [group["share_of_time"] for group in profile]
        self.assertAlmostEqual(sum(shares), 1)
        self.assertEqual(shares, sorted(shares, reverse=True))

    def test_made_up_inputs_follow_the_extents_of_given_ones(self):
        self.write_npy("ids.npy", "I64", [1, 2], [0, 1])

        def work(*flags):
            return sum(launch["operations"] for launch in self.bench(BIGRAM, *flags)["launches"])

        self.assertLess(1000 * work("--inputs=ids=ids.npy"), work())

    def test_made_up_integers_pass_the_checks(self):
        for function in ["divide", "following"]:
            with self.subTest(function):
                self.assertEqual(self.bench(SMALL, f"--function={function}")["function"], function)

    def test_given_indices_are_still_checked(self):
        self.write_npy("ids.npy", "I64", [1, 1], [256])
        self.assert_refused(["bench", BIGRAM, "--inputs=ids=ids.npy"], "IndexOutOfRange", "256")

    def test_other_targets_have_no_floor(self):
        for target in ["cuda-emulated", "reference"]:
            with self.subTest(target):
                report = self.bench(SMALL, "--function=divide", f"--target={target}")
                self.assertEqual(report["target"], target)
                self.assertNotIn("floor_ms", report)


if __name__ == "__main__":
    unittest.main()
