"""The applications and their tokenizers, on small random checkpoints."""

import json
import unittest
from collections import Counter

import tiny
import torch
import transformers
from applications import Application
from comparisons import load
from harness import BUILD, ROOT, Case
from texts import EDGES, PROSE, RUNS, VARIED, assert_same_tokens, mixtures, reference

HARD = VARIED + EDGES + RUNS + mixtures(300)


class Tokenizers(Case):
    def test_byte_pairs(self):
        for cut in [None, r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|\s*[\r\n]+"]:
            tiny.save_byte_pairs(self.folder, cut)
            assert_same_tokens(self, self.folder, HARD)

    def test_word_pieces(self):
        for lowercase in [True, False]:
            tiny.save_word_pieces(self.folder, lowercase)
            assert_same_tokens(self, self.folder, HARD, decodes=False)

    def test_sentence_pieces(self):
        tiny.save_sentence_pieces(self.folder)
        assert_same_tokens(self, self.folder, [*PROSE, " ﬁne  \uff26\uff55ll 名前 a</s>house", "", " "])


class Applications(Application):
    def command(self, name, checkpoint):
        return [BUILD / "tests/models" / name, checkpoint]

    def assert_fails(self, name, arguments, message, **options):
        self.assertIn(message, self.execute(*self.command(name, "."), *arguments, status=1, **options).stderr)

    def save_gpt2(self):
        tiny.save_random(self.folder, "gpt2", transformers.AutoModel)
        tiny.save_byte_pairs(self.folder)

    def test_complete(self):
        self.save_gpt2()
        self.compare_completion(self.folder)
        full = self.execute(*self.command("complete", "."), "1" * 95, errors="replace")
        self.assertRegex(full.stderr, r"\(1 tokens, \d+ a second; the context is full\)")
        self.assert_fails("complete", ["1" * 97], "the text has 97 tokens, but the model's context holds 96")
        self.assert_fails("complete", [b"caf\xe9"], "the input is not UTF-8 text")
        self.assert_fails("complete", ["--top-p=2"], "--top-p: Value 2 not in range")

    def test_sampling_follows_the_probabilities(self):
        self.save_gpt2()
        tokenizer, model = reference(self.folder), load(transformers.AutoModelForCausalLM, self.folder)
        logits, ids = model(torch.tensor([tokenizer.encode("a").ids])).logits[0, -1].topk(6)
        shares = (logits / 0.5).softmax(0)
        # Just enough for three of the six.
        flags = ["a", "--tokens=1", "--temperature=0.5", "--top-k=6", f"--top-p={shares[:2].sum() + 0.001}"]
        expected = Counter()
        for token, share in zip(ids[:3].tolist(), shares[:3] / shares[:3].sum(), strict=True):
            expected[f"a{tokenizer.decode([token])}\n"] += 200 * float(share)
        drawn = [self.output("complete", ".", *flags, f"--seed={seed}") for seed in range(200)]
        self.assertEqual(set(drawn), set(expected))
        for text, count in Counter(drawn).items():
            self.assertAlmostEqual(count, expected[text], delta=25)
        self.assertEqual([self.output("complete", ".", *flags, f"--seed={seed}") for seed in range(9)], drawn[:9])

    def test_chat(self):
        tiny.save_random(self.folder, "llama", transformers.AutoModelForCausalLM)
        tiny.save_byte_pairs(self.folder)
        self.assert_fails("chat", ["Hello"], "has no chat template of the ChatML form; use --raw")
        self.compare_completion(self.folder, "chat", "--raw")
        self.write("tokenizer_config.json", json.dumps({"chat_template": "{{ '<|im_start|>' }}"}))
        self.compare_chat(self.folder, 12)

    def test_rank(self):
        tiny.save_random(self.folder, "bert", transformers.AutoModel)
        tiny.save_word_pieces(self.folder)
        self.compare_ranking(self.folder, 48)
        self.assertEqual(self.output("rank", ".", "cat", input=""), "")
        (self.folder / "old.txt").write_bytes(b"tea\rcaf\xe9\n")
        self.assert_fails("rank", ["cat", "old.txt"], "old.txt, line 2 is not UTF-8 text")
        self.assert_fails("rank", ["cat", "absent.txt"], "cannot read absent.txt: No such file or directory")
        self.assert_fails("rank", ["cat", "."], "cannot read .: Is a directory")
        self.write("tokenizer.json", "{}")
        self.assert_fails("rank", ["cat"], "tokenizer.json: [json.exception.out_of_range.403] key 'model' not found")

    def test_translate(self):
        tiny.save_random(self.folder, "t5", transformers.AutoModelForSeq2SeqLM)
        tiny.save_sentence_pieces(self.folder)
        self.compare_translation(self.folder, beams=1, count=8)
        self.compare_translation(self.folder, beams=4, count=12)
        # Among so few tokens, the end comes often.
        self.compare_translation(self.folder, beams=3, count=20, shortlist="warm bread")
        self.assert_fails("translate", [], "line 2 has 3", input="Yes.\n" + "q" * 300 + "a " * 300)

    def test_the_script_refuses_what_is_no_checkpoint(self):
        script = ROOT / "tools/example.sh"
        self.assertIn("usage:", self.execute(script, "paint", status=1).stderr)
        self.assertIn(". is not a checkpoint", self.execute(script, "chat", "--model", ".", status=1).stderr)


if __name__ == "__main__":
    unittest.main()
