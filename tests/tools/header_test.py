"""Applications built by hand from what axle compile leaves."""

import os
import platform
import shutil
import unittest

from harness import AWKWARD, HERE, SCALE, SMALL, Case

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror", "-Iout"]
OBJECTS = ["out/small.o", "out/union.o", "out/libaxle_runtime.a"]


class Application(Case):
    def compile_models(self, *flags):
        for model in [SMALL, AWKWARD]:
            self.axle("compile", model, "--out=out", *flags)

    def build_c(self, compiler, *libraries):
        self.execute(compiler, "-std=c99", *STRICT, "-c", HERE / "application.c")
        self.execute("c++", "application.o", *libraries, "-o", "application")

    def assert_c_output(self, output):
        self.assertRegex(output, r"y 1 600 total 21\nShapeMismatch.*2001.*\nvariant .*\nload 270\nstep 630\n")


class Header(Application):
    def test_from_c(self):
        self.compile_models()
        for compiler in ["gcc", "clang-22"]:
            with self.subTest(compiler):
                self.build_c(compiler, *OBJECTS)
                self.assert_c_output(self.execute("./application").stdout)

    def test_from_cxx(self):
        self.compile_models()
        weights = self.write_safetensors("w.safetensors", SCALE)
        for compiler in ["g++", "clang++-22"]:
            with self.subTest(compiler):
                command = [compiler, "-std=c++20", *STRICT, HERE / "application.cc"]
                self.execute(*command, *OBJECTS, "-o", "application")
                self.assertRegex(
                    self.execute("./application", weights).stdout,
                    r"^y 1 600 total 21\nShapeMismatch.*column.*\ndefault 90 reset 180 errno 450\n$",
                )
                errors = self.execute(*command, "-fsyntax-only", "-DPERMUTE_AXES", status=1).stderr
                self.assertRegex(errors, r"application\.cc:\d+:\d+: error: .*(convert|conversion)")

    def test_fast_math_in_the_host_changes_no_result(self):
        self.compile_models()
        for flags, own in [([], "8"), (["-O2", "-ffast-math"], "0")]:
            with self.subTest(flags):
                self.execute("gcc", "-std=c99", *STRICT, *flags, "-c", HERE / "fast_math.c")
                self.execute("c++", *flags, "fast_math.o", *OBJECTS, "-o", "application")
                self.assertEqual(self.execute("./application").stdout, f"y 8 ff800000 nan 1 own {own}\n")

    def test_shared_libraries_need_nothing_of_axle_or_llvm(self):
        self.compile_models("--shared")
        self.build_c("gcc", "-Lout", "-lsmall", "-lunion", "-Wl,-rpath,$ORIGIN/out")
        self.assert_c_output(self.execute("./application").stdout)
        self.assertNotRegex(self.execute("readelf", "-d", "out/libsmall.so").stdout, "LLVM|MLIR|absl|axle|cuda")

    def test_a_shared_library_can_carry_the_cxx_library(self):
        environment = {**os.environ, "CXX": "c++ -static-libstdc++ -static-libgcc"}
        for model in [SMALL, AWKWARD]:
            self.axle("compile", model, "--out=out", "--shared", "--cpu=native", env=environment)
        self.execute("gcc", "-Iout", HERE / "application.c", "-Lout", "-lsmall", "-lunion", "-Wl,-rpath,$ORIGIN/out")
        self.assert_c_output(self.execute("./a.out").stdout)
        self.assertNotIn("libstdc++", self.execute("ldd", "a.out").stdout)

    def test_an_object_exports_only_its_program(self):
        self.axle("compile", SMALL, "--out=out", "--no-runtime")
        self.assertEqual(sorted(path.name for path in (self.folder / "out").iterdir()), ["small.h", "small.o"])
        symbols = self.execute("nm", "--extern-only", "--defined-only", "--format=just-symbols", "out/small.o").stdout
        self.assertEqual(symbols.split(), ["small_program"])

    @unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
    def test_another_architecture_gets_an_object_only(self):
        command = ["compile", SMALL, "--out=out", "--cpu=aarch64"]
        self.assert_refused(command, "--no-runtime", "AXLE_RUNTIME_ONLY")
        self.assert_refused([*command, "--no-runtime", "--shared"], "not --shared")
        self.assert_refused([*command, "--no-runtime", "--cpu=x86-64-v3"], "x86-64-v3 and aarch64 are of different")
        self.assert_refused(["bench", SMALL, "--cpu=aarch64"], "can only compile")
        self.axle(*command, "--no-runtime")
        self.assertIn("AArch64", self.execute("readelf", "-h", "out/small.o").stdout)


@unittest.skipUnless(platform.machine() == "x86_64" and shutil.which("qemu-x86_64"), "needs x86-64 and qemu-user")
class OlderCpus(Application):
    def test_each_gets_its_variant(self):
        self.compile_models()
        self.build_c("gcc", *OBJECTS)
        for cpu, variant in [("Haswell", "x86-64-v3"), ("Nehalem", "x86-64-v2")]:
            with self.subTest(cpu):
                output = self.execute("qemu-x86_64", "-cpu", cpu, "application").stdout
                self.assertIn(f"variant {variant}\n", output)
                self.assert_c_output(output)

    def test_one_below_every_variant_gets_a_status(self):
        self.compile_models("--cpu=x86-64-v3")
        self.build_c("gcc", *OBJECTS)
        output = self.execute("qemu-x86_64", "-cpu", "Nehalem", "application", status=1).stdout
        self.assertRegex(output, "Unsupported.*x86-64-v3.*x86-64-v2")


if __name__ == "__main__":
    unittest.main()
