"""The command's flags, check and dump."""

import unittest

from harness import AXLE, BIGRAM, SMALL, Case


class Flags(Case):
    def test_help_names_every_subcommand(self):
        self.assertRegex(self.axle("--help"), r"(?s)check.*dump.*compile.*run.*bench")

    def test_mistakes_are_named(self):
        self.write("notes.txt", "")
        self.write("broken.mlir", "\nnonsense")
        self.write("broken.so", "not a library")
        for arguments, fragment in [
            ([], "give one of check, dump, compile, run and bench"),
            (["train", SMALL], "train"),
            (["check"], "MODEL is required"),
            (["check", "absent.cc"], "cannot read absent.cc: No such file or directory"),
            (["check", "."], "cannot read .: Is a directory"),
            (["check", "notes.txt"], "notes.txt is not a model"),
            (["check", "broken.mlir"], "broken.mlir:2"),
            (["check", SMALL, BIGRAM], "only C++ sources can be given together"),
            (["check", SMALL, "--fast"], "--fast"),
            (["check", SMALL, "--set=shift=1"], "--set and --config apply while C++ sources are traced"),
            (["check", SMALL, "--model=large"], "holds the model small, not large"),
            (["check", SMALL, "--precision=tf32"], "--precision: tf32 not in"),
            (["dump", SMALL, "--format=pdf"], "{text,dot,html}"),
            (["dump", SMALL, "--format=dot", "--stage=llvm"], "dot draws the stages trace, axle, fused and tiles"),
            (["dump", SMALL, "--format=dot", "--stage=trace"], "only C++ sources have a trace"),
            (["dump", SMALL, "--format=dot", "--function=absent"], "absent"),
            (["dump", SMALL, "--format=html", "--target=reference"], "generates no code"),
            (["dump", SMALL, "--format=html", "--target=cpu", "--stage=ptx"], "only the targets cuda"),
            (["dump", SMALL, "--function=divide"], "--function applies to --format=dot and --format=html"),
            (["dump", SMALL, "--stage=late"], "{trace,axle,fused,tiles,kernels,llvm,asm,ptx}"),
            (["dump", SMALL, "--stage=trace"], "only C++ sources have a trace"),
            (["run", SMALL, "--target=tpu"], "{cpu,cuda,cuda-emulated,reference}"),
            (["run", SMALL, "--threads=-1"], "--threads"),
            (["run", SMALL, "--repeat=0"], "--repeat"),
            (["run", "broken.so"], "cannot load"),
            (["compile", SMALL], "--out is required"),
            (["compile", SMALL, "--out=notes.txt/out"], "cannot create the folder notes.txt/out"),
            (["compile", SMALL, "--out=out", "--cpu=z80"], "z80"),
            (["compile", SMALL, "--out=out", "--target=reference"], "reference"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(arguments, fragment)

    def test_check_prints_signatures(self):
        self.assertEqual(
            self.axle("check", BIGRAM),
            "model bigram\n"
            "  param table: f32[vocab = 256, next = 256]\n"
            "  forward(ids: i32[batch = up_to(64), token = up_to(512)], "
            "targets: i32[token = up_to(512), batch = up_to(64)]) -> (loss: f32[])\n",
        )

    def test_every_stage_is_dumped(self):
        marks = {"axle": "vocab", "fused": "vocab", "tiles": "bigram", "kernels": "vector", "llvm": "define "}
        for stage, mark in {**marks, "asm": ".text", "ptx": ".entry"}.items():
            with self.subTest(stage):
                self.assertIn(mark, self.axle("dump", BIGRAM, f"--stage={stage}", "--verify-each"))

    def test_a_dump_reads_back(self):
        self.assertEqual(self.axle("dump", BIGRAM, "--stage=axle"), BIGRAM.read_text())

    def test_pass_times_stay_out_of_the_dump(self):
        result = self.execute(AXLE, "dump", BIGRAM, "--stage=fused", "--time-passes")
        self.assertEqual(result.stdout, self.axle("dump", BIGRAM, "--stage=fused"))
        self.assertNotEqual(result.stderr, "")


if __name__ == "__main__":
    unittest.main()
