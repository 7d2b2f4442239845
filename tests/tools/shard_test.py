"""Sharded models under Open MPI's mpirun: with the command, and in an application."""

import json
import unittest

from harness import AXLE, BUILD, SCALE, SMALL, Case, mpirun

LEARNER = BUILD / "tests/tools/learner.mlir"
STAND_IN = BUILD / "lib/libnccl_stand_in.so"

PROJECT = f"""cmake_minimum_required(VERSION 4.4)
project(outside C)
find_package(axle REQUIRED)
axle_add_model(small SOURCES "{SMALL}" TARGET cuda-emulated SHARD row)
add_executable(app app.c)
target_link_libraries(app PRIVATE small)
"""
# Rank r has r rows. The last rank then divides by zero, and leaves before the others' last call.
APP = r"""#include <stdio.h>
#include <axle/mpi.h>
#include "small.h"
int main(int argc, char** argv) {
  AxleRanks* ranks;
  AxleModel* model;
  AxleSession* session;
  if (axle_mpi_join(&(AxleMpiOptions){.nccl_library = argc > 1 ? argv[1] : NULL}, &ranks)) return 1;
  if (small_load(&(AxleModelOptions){.path = "scale", .cuda_device = ranks->cuda_device}, &model)) return 1;
  if (axle_session_create(model, &(AxleSessionOptions){.ranks = ranks}, &session)) return 1;
  float x[6] = {1, 2, 3, 4, 5, 6}, y[6], total = 0;
  AxleStatus* failure = small_forward_host(session, ranks->rank, x, y, &total);
  if (failure) return puts(axle_status_message(failure)), 1;
  printf("total %g\n", total);
  int32_t numerator = 6, divisor = 2 - ranks->rank, quotient;
  bool exact;
  puts(axle_status_message(small_divide_host(session, 1, &numerator, &divisor, &quotient, &exact)));
  if (ranks->rank < 2) puts(axle_status_message(small_forward_host(session, 1, x, y, &total)));
  axle_session_destroy(session);
  axle_mpi_leave(ranks);
}
"""


class Command(Case):
    def on_ranks(self, count, *arguments, status=0):
        return self.execute(*mpirun(count), AXLE, *arguments, status=status)

    def test_training_with_dropout_gives_the_checkpoint_of_one_process(self):
        self.axle("compile", LEARNER, "--shard=token", "--cpu=native", "--shared", "--out=.")
        self.assertTrue((self.folder / "libaxle_mpi.so").exists())
        # Uneven parts, and then an empty one.
        for ids, start in [([1, 5, 5, 9, 2], ["--seed=5"]), ([3, 7], ["--weights=alone"])]:
            call = ["--inputs=ids=" + self.write_npy("ids.npy", "I32", [len(ids)], ids), "--repeat=6", *start]
            self.on_ranks(3, "run", "./liblearner.so", *call, "--save=ranks")
            self.axle("run", LEARNER, *call, "--save=alone")
            found, expected = self.read_safetensors("ranks"), self.read_safetensors("alone")
            self.assertEqual(found.keys(), expected.keys())
            for name, (dtype, _, values) in expected.items():
                for one, other in zip(found[name][2], values, strict=True):
                    # The gradient of a bf16 param is rounded to bf16.
                    self.assertAlmostEqual(one, other, delta=1 if dtype == "BF16" else 2e-3, msg=name)

        before = (self.folder / "ranks").read_bytes()
        inputs = "--inputs=ids=" + self.write_npy("ids.npy", "I32", [3], [1, 2, 11])
        failed = self.on_ranks(3, "run", "./liblearner.so", inputs, "--weights=ranks", "--save=ranks", status=1)
        self.assertEqual(failed.stderr.count("axle: IndexOutOfRange: 'ids' holds 11"), 3, failed.stderr)
        self.assertEqual((self.folder / "ranks").read_bytes(), before)

    def test_the_first_rank_prints_whole_outputs(self):
        weights = "--weights=" + self.write_safetensors("scale", SCALE)
        call = ["run", SMALL, weights, "--inputs=x=" + self.write_npy("x.npy", "F32", [4, 3], range(12))]
        expected = self.axle(*call)
        self.assertEqual(self.on_ranks(3, *call, "--shard=row").stdout, expected)
        self.assertEqual(self.axle(*call, "--shard=row"), expected)

    def test_ranks_with_different_weights_are_refused(self):
        self.write_npy("x.npy", "F32", [1, 3], range(3))
        self.write_safetensors("w0", SCALE)
        self.write_safetensors("w1", {"scale": ("F32", [3], [1, 2, 3])})
        call = [AXLE, "run", SMALL, "--shard=row", "--inputs=x=x.npy"]
        for second, message in [("w1", "'scale' differs between ranks 0 and 1"), ("x.npy", "x.npy")]:
            job = [*mpirun(1), *call, "--weights=w0", ":", "-n", "1", *call, f"--weights={second}"]
            self.assertIn(message, self.execute(*job, status=1).stderr)

    def test_bench_times_the_messages(self):
        report = json.loads(self.on_ranks(2, "bench", SMALL, "--shard=row", "--json").stdout)
        self.assertEqual([launch["bytes"] for launch in report["launches"] if launch["kernel"] == "all_reduce"], [4])

    def test_graphs_show_the_messages(self):
        for flags in [["--format=dot", "--stage=tiles"], ["--format=html"]]:
            self.assertIn("all_reduce", self.axle("dump", SMALL, "--shard=row", *flags))

    def test_a_wrong_axis_is_a_compile_error(self):
        self.assert_refused(["check", SMALL, "--shard=batch"], "no input has the axis 'batch'", "[row, column]")

    def test_the_command_links_no_mpi(self):
        self.assertNotIn("mpi", self.execute("ldd", AXLE).stdout)


class Application(Case):
    def test_it_runs_on_mpi_and_on_nccl(self):
        self.write("CMakeLists.txt", PROJECT)
        self.write("app.c", APP)
        self.write_safetensors("scale", SCALE)
        self.execute("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={BUILD}")
        self.execute("cmake", "--build", "build")
        for library in [[], [STAND_IN]] if STAND_IN.exists() else [[]]:
            printed = self.execute(*mpirun(3), "build/app", *library).stdout
            for text, count in [("total 27", 3), ("DivisionByZero", 3), ("rank 2 has left the job", 2)]:
                self.assertEqual(printed.count(text), count, printed)
            for text in ["NCCL sum", "NCCL max", "NCCL closed"]:
                self.assertEqual(printed.count(text), 3 * len(library), printed)
        failed = self.execute(*mpirun(3), "build/app", "absent.so", status=1)
        self.assertIn("sharding on GPUs needs NCCL 2: absent.so", failed.stdout)


if __name__ == "__main__":
    unittest.main()
