"""Compares what each application prints with what `transformers` gives."""

import numpy as np
import torch
import transformers
from comparisons import Comparison, load, padded, sentence_embeddings
from texts import PROSE, reference


def generate(model, ids, **options):
    # Left to find synced_gpus out, it imports a module that is broken in Debian's PyTorch.
    return model.generate(ids, do_sample=False, synced_gpus=False, **options)


def chat_turn(message):
    return f"<|im_end|>\n<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n"


class Application(Comparison):
    """A subclass gives command(name, checkpoint), the first words that start an application."""

    def output(self, name, checkpoint, *arguments, **options):
        # A random model writes bytes that are no text.
        return self.execute(*self.command(name, checkpoint), *arguments, errors="replace", **options).stdout

    def continuation(self, model, ids, count):
        found = generate(model, torch.tensor([ids]), max_new_tokens=count)[0, len(ids) :].tolist()
        return found[:-1] if found[-1] == model.config.eos_token_id else found

    def assert_text(self, found, expected):
        self.assertEqual(found.splitlines(), expected.splitlines())

    def compare_completion(self, checkpoint, name="complete", *flags):
        tokenizer, model = reference(checkpoint), load(transformers.AutoModelForCausalLM, checkpoint)
        for prompt in [PROSE[0], ""]:
            ids = self.continuation(model, tokenizer.encode(prompt).ids or [model.config.bos_token_id], 24)
            found = self.output(name, checkpoint, prompt, "--tokens=24", *flags)
            self.assert_text(found, prompt + tokenizer.decode(ids) + "\n")

    def compare_chat(self, checkpoint, count):
        tokenizer, model = reference(checkpoint), load(transformers.AutoModelForCausalLM, checkpoint)
        messages = ["Name a colour.", "And another?"]
        ids, opening, expected = [], "<|im_start|>system\nBe brief.", ""
        for message in messages:
            ids += tokenizer.encode(opening + chat_turn(message)).ids
            answer = self.continuation(model, ids, count)
            ids, opening, expected = ids + answer, "", expected + tokenizer.decode(answer) + "\n"
        flags = ["--system=Be brief.", f"--tokens={count}"]
        self.assert_text(self.output("chat", checkpoint, *flags, input="\n\n".join(messages)), expected)

    def compare_ranking(self, checkpoint, limit):
        tokenizer, model = reference(checkpoint), load(transformers.AutoModel, checkpoint)
        tokenizer.enable_truncation(limit)
        # More than a batch, and one that is cut.
        lines = ["", *(f"{a[:20]} {b}" for a in PROSE for b in PROSE), " ".join(PROSE * 4)]
        query = "a sleeping cat"
        wanted, *others = sentence_embeddings(model, [tokenizer.encode(text).ids for text in [query, *lines]])
        (self.folder / "lines.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        rows = [row.split("\t") for row in self.output("rank", checkpoint, query, "lines.txt", "--top=99").splitlines()]
        scores = [float(score) for score, _, _ in rows]
        self.assertEqual(scores, sorted(scores, reverse=True))
        self.assertEqual(sorted((int(number), text) for _, number, text in rows), list(enumerate(lines, 1))[1:])
        np.testing.assert_allclose(scores, [others[int(number) - 1] @ wanted for _, number, _ in rows], atol=1e-4)
        return rows[0][2]

    def compare_translation(self, checkpoint, beams, count, shortlist=None):
        tokenizer, model = reference(checkpoint), load(transformers.AutoModelForSeq2SeqLM, checkpoint)
        # More than a batch.
        lines = [*PROSE, *(line[: len(line) // 2].strip() for line in PROSE[:3])]
        sentences = [tokenizer.encode("translate English to French: " + line).ids for line in lines]
        flags = ["--to=french", f"--beams={beams}", f"--tokens={count}"]
        if shortlist:
            flags.append("--shortlist=" + self.write("words.txt", shortlist))
            banned = torch.full((model.config.vocab_size,), -torch.inf)
            banned[[*tokenizer.encode(shortlist).ids, *np.concatenate(sentences)]] = 0
            model.lm_head.register_forward_hook(lambda _, __, logits: logits + banned)
        ids, _, mask = padded(sentences)
        found = generate(
            model, ids, attention_mask=mask, num_beams=beams, early_stopping=beams > 1, max_new_tokens=count
        )
        first, *rest = tokenizer.decode_batch(found.tolist())
        text = "\n".join(["", lines[0], " ", *lines[1:], "", ""])
        expected = ["", first, "", *rest, ""]
        printed = self.output("translate", checkpoint, *flags, input=text).splitlines()
        self.assertEqual([line.strip() for line in printed], [line.strip() for line in expected])
