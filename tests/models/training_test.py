"""Gradients and training runs against PyTorch, and the application that trains."""

import json
import os
import re
import shutil
import signal
import subprocess
import unittest
from xml.etree import ElementTree

import numpy as np
import safetensors.torch
import tiny
import torch
import transformers
from applications import Application
from comparisons import Comparison, load
from harness import BUILD, ROOT, Case, mpirun
from texts import PROSE, VARIED, assert_same_tokens, reference
from torch.nn import functional as F  # noqa: N812

IDS = torch.tensor([1, 4, 1, 4, 0])
NO_DROPOUT = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
TEXT = "\n".join(PROSE * 6) + "\n"


def formulas(x, y, z):
    """Those of gradients.cc."""
    positive = y * y + 0.5
    return {
        "arithmetic": (x + y) * (x - z) / (2 + y * y) - -z,
        "remainder": torch.fmod(x * 3, positive),
        "extremes": torch.maximum(x, y) * torch.minimum(x, z) + y.abs(),
        "power": positive**x + z**3,
        "logarithms": x.exp() * positive.log() + (z * z).log1p(),
        "roots": positive.sqrt() * x + positive.rsqrt() * z,
        "curves": x.tanh() * y.erf() + z.cos(),
        "constants": x.floor() * y + y.round() * x + z.detach() * z,
        "choice": torch.where(x > y, x * 2, z),
        "moments": x * y.mean(0) + z.var(1, unbiased=False, keepdim=True),
        "ties": x.clamp(min=1).amax(1) * y.amin(1),
        "logsumexp": (x * y).logsumexp(0),
        "cumsum": x.cumsum(1) * y,
        "top_k": x.topk(3).values,
        "dot": x @ y.T + (x * z).sum(1, keepdim=True),
        "gather": (x * y).gather(1, IDS[:, None]),
        "scatter_add": x.index_add(0, IDS, y),
        "scatter": torch.stack([y[4], y[2], x[2], x[3], y[3]]),
        "write": torch.cat([x[:, :3], y[:, 1:3], x[:, 5:]], 1) * z,
        "concat": torch.cat([x, y]).cumsum(0),
        "reshape": x.T.reshape(3, 10).amax(1),
        "softmax": x.softmax(0) * y.log_softmax(1),
        "cross_entropy": F.cross_entropy(x, IDS, reduction="none", ignore_index=4, label_smoothing=0.1),
        "tied_loss": F.cross_entropy(x[IDS] @ x.T, IDS * 3 % 5),
        "rms_norm": x / ((x * x).mean(1, keepdim=True) + 1e-5).sqrt() * y[0],
        "layer_norm": F.layer_norm(x, [6], y[0], z[1]),
        "activations": x.relu() * F.gelu(y) + F.gelu(z, approximate="tanh"),
        "sigmoids": x.sigmoid() * F.silu(y) + z * (1.702 * z).sigmoid(),
        "causal_attention": (x @ y.T / 6**0.5 + torch.full((5, 5), -torch.inf).triu(1)).softmax(1) @ z,
        "biased_attention": (x @ y.T + (x * x) @ z.T).softmax(1) @ z,
    }


def mean_loss(model, rows):
    return F.cross_entropy(model(rows[:, :-1]).logits.flatten(0, 1), rows[:, 1:].flatten())


class Cpu(Comparison):
    target = "cpu"

    @torch.enable_grad()
    def test_first_and_second_derivatives(self):
        torch.manual_seed(0)
        values = torch.randn(3, 5, 6)
        safetensors.torch.save_file({"all": values, "ids": IDS}, self.folder / "in")
        self.axle(
            "run", BUILD / "tests/models/gradients.mlir", f"--target={self.target}", "--inputs=in", "--outputs=out"
        )
        found = safetensors.torch.load_file(self.folder / "out")
        values = values.double().requires_grad_()
        for name, result in formulas(*values).items():
            (first,) = torch.autograd.grad(result.sin().sum(), values, create_graph=True)
            (second,) = torch.autograd.grad((first * first).sum(), values, retain_graph=True)
            for key, expected in [(name, first.detach()), (name + "_second", second)]:
                with self.subTest(key):
                    np.testing.assert_allclose(found.pop(key), expected, rtol=0, atol=2e-5 * expected.abs().max())
        self.assertEqual(found, {})

    @torch.enable_grad()
    def test_lstm_steps_follow_pytorch(self):
        words, width, layers, rate = 50, 24, 2, 1e-2
        torch.manual_seed(0)
        model = torch.nn.Module()
        model.embedding = torch.nn.Embedding(words, width)
        model.lstm = torch.nn.LSTM(width, width, layers, batch_first=True)
        model.head = torch.nn.Linear(width, words)
        safetensors.torch.save_file(model.state_dict(), self.folder / "model.safetensors")
        config = {"vocab_size": words, "hidden_size": width, "num_layers": layers, "rate": rate}
        self.write("config.json", json.dumps(config))
        session = self.open("lstm", self.folder, self.target)
        optimiser = torch.optim.AdamW(model.double().parameters(), rate)
        for step, shape in enumerate([(3, 20), (17, 5), (1, 1), (2, 33)] * 2):
            ids, targets = torch.randint(words, (2, *shape))
            found = np.array(0, np.float32)
            session.call_on("forward", ids.int().numpy(), targets.int().numpy(), found)
            loss = F.cross_entropy(model.head(model.lstm(model.embedding(ids))[0]).flatten(0, 1), targets.flatten())
            self.assertAlmostEqual(float(found), loss.item(), delta=2e-5, msg=f"step {step}")
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()

    @torch.enable_grad()
    def test_100_steps_follow_pytorch(self):
        steps, peak = 100, 1e-2
        tiny.save_random(self.folder, "gpt2", transformers.AutoModelForCausalLM, NO_DROPOUT | {"vocab_size": 128})
        model = load(transformers.AutoModelForCausalLM, self.folder)
        session = self.open("gpt2_training", self.folder, self.target)
        params = dict(model.named_parameters())
        groups = [
            {"params": [param for param in params.values() if param.ndim == rank], "weight_decay": decay}
            for rank, decay in [(2, 0.1), (1, 0)]
        ]
        optimiser = torch.optim.AdamW(groups, peak, (0.9, 0.99))
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min(20 * (step + 1) / steps, 2 * (steps - step) / steps, 1)
        )
        text, random = torch.tensor(list(TEXT.encode("ascii", "ignore"))), np.random.default_rng(0)
        found, expected = [], []
        for step in range(steps):
            rows = text.unfold(0, 9 + step % 5, 1)[random.integers(200, size=2 + step % 2)]
            ids, targets = (np.ascontiguousarray(part, np.int32) for part in (rows[:, :-1], rows[:, 1:]))
            loss, skipped = np.array(0, np.float32), np.array(0, np.int64)
            session.call_on("step", ids, targets, np.array(peak, np.float32), np.array(steps, np.int32), loss, skipped)
            found.append(loss)
            optimiser.zero_grad()
            (loss := mean_loss(model, rows)).backward()
            torch.nn.utils.clip_grad_norm_(params.values(), 1)
            optimiser.step()
            schedule.step()
            expected.append(loss.item())
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
        self.assertLess(np.mean(found[-10:]), 0.6 * found[0])

        session.run("axle_session_save", session.session, bytes(self.folder / "run"))
        with safetensors.safe_open(self.folder / "run", "pt") as saved:
            self.assertEqual(saved.metadata()["axle.version"], "1")
            axes = json.loads(saved.metadata()["axle.axes"])
            self.assertEqual(saved.get_tensor("optim.steps"), steps)
            table = "transformer.wte.weight"
            for name, tensor in {table: params[table].detach(), **optimiser.state[params[table]]}.items():
                if name != "step":
                    key = table if name == table else f"optim.{table}.{name}"
                    self.assertEqual(axes[key], ["vocab", "channel"])
                    np.testing.assert_allclose(saved.get_tensor(key), tensor, rtol=0, atol=1e-3 * tensor.abs().max())


class Emulated(Cpu):
    target = "cuda-emulated"


class SmallGpt(Case):
    def test_its_tokens_are_bytes(self):
        folder = ROOT / "examples/models/small_gpt"
        assert_same_tokens(self, folder, VARIED)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.assertEqual(tokenizer(VARIED).input_ids, [list(text.encode()) for text in VARIED])


class Train(Application):
    def setUp(self):
        super().setUp()
        self.start = self.folder / "start"
        shutil.copytree(tiny.CONFIGS / "gpt2", self.start)
        tiny.save_byte_pairs(self.start)
        self.text = self.write("a <b> & 名.txt", TEXT)

    def command(self, name, checkpoint):
        return [BUILD / "tests/models" / name, checkpoint]

    def train(self, folder, *flags, text=None, start="start", status=0):
        command = [*self.command("train", start), text or self.text, folder, *flags]
        result = self.execute(*command, status=status, errors="replace")
        return result.stdout + result.stderr

    def results(self, folder):
        return {
            path.name: path.read_bytes() for path in (self.folder / folder).glob("[!.]*") if "partial" not in path.name
        }

    def held_back(self, folder):
        return dict(json.loads((self.folder / folder / "run.json").read_text())["held_back"])

    def test_its_result_serves_transformers_and_the_other_examples(self):
        printed = self.train("run", "--steps=60", "--batch=4", "--temperature=0", "--tokens=120")
        self.assertIn("Starting from random weights", printed)
        run, losses = self.folder / "run", self.held_back("run")
        self.assertAlmostEqual(losses[0], np.log(400), delta=0.1)
        self.assertLess(losses[60], losses[0] - 1)
        self.compare_completion(run)
        model, tokenizer = load(transformers.AutoModelForCausalLM, run), reference(run)
        ids, start = tokenizer.encode("The").ids, 0
        for _ in range(120):
            start = len(ids) - 48 if len(ids) - start > 96 else start
            ids.append(int(model(torch.tensor([ids[start:]])).logits[0, -1].argmax()))
        self.assertIn(f"\n\n{tokenizer.decode(ids)}\n", printed)
        picture = ElementTree.parse(run / "loss.svg")
        self.assertIn(self.text, [label.text for label in picture.findall("{*}text")])
        self.assertEqual([len(line.get("points").split()) for line in picture.findall("{*}polyline")[-2:]], [60, 11])

        # Fine-tuning starts from its params and from no steps. The held-back part of this text is one row.
        ids = tokenizer.encode(TEXT[:200] + "\n").ids
        self.train("tuned", "--steps=3", text=self.write("short.txt", TEXT[:200]), start="run")
        for folder, step in [(run, 0), (self.folder / "tuned", 3)]:
            expected = mean_loss(
                load(transformers.AutoModelForCausalLM, folder), torch.tensor([ids[-(len(ids) // 10) :]])
            )
            self.assertAlmostEqual(self.held_back("tuned")[step], expected.item(), places=4)
        self.assertEqual(safetensors.torch.load_file(self.folder / "tuned/model.safetensors")["optim.steps"], 3)

    def test_an_interrupted_run_ends_as_a_whole_one_does(self):
        plan = ["--steps=3000", "--batch=3", "--context=8", "--seed=7"]
        self.train("whole", *plan)
        command = [*self.command("train", "start"), self.text, "parts", "--threads=1"]
        for number, flags, status in [
            (signal.SIGINT, plan, 130),
            (signal.SIGKILL, ["--save-every=0"], -signal.SIGKILL),
        ]:
            with subprocess.Popen(command + flags, cwd=self.folder, stdout=subprocess.PIPE) as process:
                next(line for line in process.stdout if line.split()[0].endswith(b"00"))
                process.send_signal(number)
                process.communicate()
            self.assertEqual(process.returncode, status)
        self.assertRegex(self.train("parts"), r"Resuming after step [1-9]")
        self.assertTrue(self.results("parts") == self.results("whole"))
        self.assertIn("has taken 3000 steps", self.train("parts"))

    def test_three_ranks_follow_one_process_and_resume_after_a_kill(self):
        # Four rows are uneven among three ranks, and the last held-back batch leaves some with none.
        plan = ["--steps=300", "--batch=4", "--context=8", "--rate=1e-3", "--tokens=5"]
        sharded = [*self.command("train_sharded", "start"), self.text]
        self.train("alone", *plan)
        printed = self.execute(*mpirun(3), *sharded, "whole", *plan, errors="replace").stdout
        self.assertEqual(printed.count("Saved step 300"), 1)
        for curve in ["training", "held_back"]:
            found, expected = (json.loads(self.results(name)["run.json"])[curve] for name in ["whole", "alone"])
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)

        noting_pids = ["sh", "-c", 'echo $$ > "rank$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]
        command = [*mpirun(3), *noting_pids, *sharded, "parts", *plan, "--save-every=0"]
        for rank, number in [(1, signal.SIGKILL), (0, signal.SIGKILL), (2, signal.SIGINT)]:
            with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
                next(line for line in job.stdout if re.match(rb" +[1-9]\d*0 ", line))
                os.kill(int((self.folder / f"rank{rank}").read_text()), number)
                rest = job.communicate()[0]
            self.assertEqual(job.returncode, 128 + number, rest)
            self.assertEqual(b"Saved step" in rest, number == signal.SIGINT)
        self.assertIn("Resuming after step", self.execute(*command, errors="replace").stdout)
        self.assertTrue(self.results("parts") == self.results("whole"))

    def test_bad_input_is_named_and_loses_nothing(self):
        self.train("run", "--steps=2")
        before = self.results("run"), self.results("start")
        (self.folder / "latin.txt").write_bytes(b"one\ncaf\xe9\n")
        for folder, text, flags, message in [
            ("new", "absent.txt", [], "cannot read absent.txt: No such file"),
            ("new", "latin.txt", [], "latin.txt, line 2 is not UTF-8"),
            ("new", self.write("short.txt", "1" * 18), [], "short.txt is too short: it has 19 tokens"),
            ("new", None, ["--batch=0"], "--batch: Value 0 not in range"),
            ("new", None, ["--prompt", ""], "--prompt is empty"),
            ("start", None, [], "start holds something other than a training run"),
            ("run", self.write("other.txt", TEXT + "!"), [], "run holds a run on another text"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.train(folder, *flags, text=text, status=1))
        self.assertEqual((self.results("run"), self.results("start")), before)
        self.assertFalse((self.folder / "new").exists())
        self.write("start/config.json", "{}")
        self.assertIn("run holds a run of another model", self.train("run", status=1))


if __name__ == "__main__":
    unittest.main()
