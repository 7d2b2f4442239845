"""Models as C++ sources. Each case runs the C++ compiler, so there are few."""

import os
import unittest

from harness import AXLE, HERE, SCALE, Case

PRELUDE = '#include <axle/axle.h>\nusing namespace axle;\nconstexpr Axis<"row"> row;\n'


class Sources(Case):
    def test_set_overrides_the_config(self):
        self.write("config.json", '{"shift": 1000}')
        self.write_safetensors("w.safetensors", SCALE)
        self.write_npy("x.npy", "F32", [1, 3], [1, 2, 3])
        run = ["run", HERE / "small.cc", "--weights=w.safetensors", "--inputs=x=x.npy", "--config=config.json"]
        self.assertIn("row 0: 1001 1020 1300\n", self.axle(*run))
        self.assertIn("row 0: 1.5 20.5 300.5\n", self.axle(*run, "--set=shift=0.5"))

    def test_bad_settings_are_named(self):
        self.assert_refused(["check", HERE / "small.cc", "--set=shift"], "--set: expected key=value, found 'shift'")
        self.assert_refused(["check", HERE / "small.cc", "--config=absent.json"], "cannot read absent.json")
        self.assert_refused(["check", HERE / "small.cc", "--set=shift=1,shfit=2"], "shfit")

    def test_one_of_several_models_is_chosen(self):
        models = [f'AXLE_MODEL({name}, b) {{ b.output("{name}_y", b.iota(row = 2)); }}\n' for name in ["one", "two"]]
        source = self.write("a $model; of 'mine'.cc", PRELUDE + "".join(models))
        self.assert_refused(["check", source], "there are several models", "choose with --model from: one, two")
        trace = self.axle("dump", source, "--model=two", "--stage=trace", env={**os.environ, "CXX": "clang++-22 -Wall"})
        self.assertIn("two_y", trace)
        self.assertNotIn("one_y", trace)

    def test_a_trace_error_has_the_line(self):
        body = 'AXLE_MODEL(bad, b) {\n  b.output("y", b.iota(row = 2) + b.iota(row = 3));\n}\n'
        self.assert_refused(["check", self.write("bad.cc", PRELUDE + body)], "bad.cc:5", "ShapeMismatch")

    def test_an_axis_mistake_is_one_line_with_its_callers(self):
        helper = "auto total(auto x) { return sum(x, row); }\n"
        body = 'AXLE_MODEL(bad, b) { b.output("y", total(b.iota(Axis<"column">() = 2))); }\n'
        self.write("bad.cc", PRELUDE + helper + body)
        message = (
            "axle: bad.cc:4: AxisNotFound in sum: there is no axis `row`; given i32[column]; name an axis that it has\n"
            "  called from bad.cc:5\n"
        )
        for compiler in ["g++", "clang++-22"]:
            result = self.execute(AXLE, "check", "bad.cc", status=1, env={**os.environ, "CXX": compiler})
            self.assertEqual(result.stderr, message)

    def test_the_compiler_speaks_for_itself(self):
        self.assert_refused(["check", self.write("bad.cc", "\nint x = y;")], "bad.cc:2", "error", "failed on bad.cc")

    def test_a_file_without_a_model(self):
        self.assert_refused(["check", self.write("empty.cc", "")], "there is no AXLE_MODEL in empty.cc")

    def test_a_missing_compiler(self):
        environment = {**os.environ, "CXX": str(self.folder.parent / "absent++")}
        self.assert_refused(["check", self.write("empty.cc", "")], "absent++", "or set CXX", env=environment)


if __name__ == "__main__":
    unittest.main()
