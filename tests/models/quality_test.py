"""What each precision costs on downloaded checkpoints. tools/test.sh -C hub -R quality -V prints the figures."""

import re
import unittest
from pathlib import Path

import numpy as np
import torch
import transformers
from applications import generate
from comparisons import Comparison, load, padded, sentence_embeddings
from fetch import fetch
from hub_test import GPT2, MINILM, SMOL, T5, encode
from texts import PROSE

# The GNU General Public License, by the Free Software Foundation, which every Debian system has.
TEXT = " ".join(Path("/usr/share/common-licenses/GPL-3").read_text().split())
SENTENCES = PROSE + [line for line in re.split(r"(?<=\.) ", TEXT) if 8 <= len(line.split()) <= 30]
# The first half of each window is the prompt, and the second is decoded and scored.
WINDOWS, WINDOW = 8, 512
# The most that the perplexity may differ from f32's, as a share of it.
PERPLEXITY_BOUNDS = {"bf16": 0.005, "f16": 0.005, "int8": 0.03}


def losses(logits, ids):
    return torch.nn.functional.cross_entropy(torch.as_tensor(logits), torch.tensor(ids), reduction="none")


def perplexity(window_logits, windows):
    each = [losses(window_logits(ids[:-1]), ids[WINDOW // 2 :]) for ids in windows]
    return float(torch.cat(each).mean().exp())


def decoded_logits(session, words):
    def logits(ids):
        rows = [session.call("prefill", ids[: WINDOW // 2], 0, shape=(words,))]
        rows += [session.call("decode", ids[i], i, shape=(words,)) for i in range(WINDOW // 2, len(ids))]
        return np.stack(rows)

    return logits


def agreements(session, function, choices, sources, translations):
    """For each sentence and each token of its translation, whether the model would have chosen that token too."""
    ids, lengths, _ = padded(sources)
    session.call("encode", ids, lengths)
    targets, lengths, _ = padded(translations)
    parents, shape = np.zeros((len(ids), 1)), (len(ids), 1, len(choices))
    steps = [session.call(function, column[:, None], parents, shape=shape).argmax(-1) for column in targets.T[:-1]]
    same = choices[np.hstack(steps)] == targets[:, 1:].numpy()
    return [row[: length - 1] for row, length in zip(same, lengths, strict=True)]


class Quality(Comparison):
    def compare_perplexity(self, name, repository):
        checkpoint = fetch(repository)
        model = load(transformers.AutoModelForCausalLM, checkpoint).float()
        windows = np.reshape(encode(checkpoint, TEXT)[0][: WINDOWS * WINDOW], (WINDOWS, WINDOW)).tolist()
        expected = perplexity(lambda ids: model(torch.tensor([ids])).logits[0, WINDOW // 2 - 1 :], windows)
        for precision, bound in PERPLEXITY_BOUNDS.items():
            with self.subTest(precision):
                session = self.open(name, checkpoint, precision=precision)
                found = perplexity(decoded_logits(session, model.config.vocab_size), windows)
                change = found / expected - 1
                print(f"{repository} {precision}: perplexity {found:.3f} for {expected:.3f}, {change:+.2%}", flush=True)
                self.assertLess(abs(change), bound)

    def test_gpt2(self):
        self.compare_perplexity("gpt2", GPT2)

    def test_smollm2(self):
        self.compare_perplexity("llama", SMOL)

    def test_embeddings(self):
        checkpoint = fetch(MINILM)
        sequences = encode(checkpoint, *SENTENCES[:32])
        expected = sentence_embeddings(load(transformers.AutoModel, checkpoint), sequences)
        ids, lengths, _ = padded(sequences)
        for precision in PERPLEXITY_BOUNDS:
            with self.subTest(precision):
                session = self.open("bert", checkpoint, precision=precision)
                cosines = (session.call("forward", ids, lengths, shape=expected.shape) * expected).sum(1)
                print(f"{MINILM} {precision}: least cosine {cosines.min():.6f}", flush=True)
                self.assertGreaterEqual(cosines.min(), 0.99)

    def test_translations(self):
        checkpoint = fetch(T5)
        model = load(transformers.AutoModelForSeq2SeqLM, checkpoint).float()
        sources = encode(checkpoint, *("translate English to German: " + line for line in SENTENCES[:32]))
        ids, _, mask = padded(sources)
        found = generate(model, ids, attention_mask=mask, num_beams=1, max_new_tokens=128).tolist()
        translations = [row[: row.index(model.config.eos_token_id) + 1] for row in found]
        words = np.arange(model.config.vocab_size)
        shortlist = np.union1d(words[::8], np.concatenate(translations))

        session = self.open("t5", checkpoint, precision="int8")
        session.call("select", shortlist)
        for function, choices in [("decode", words), ("decode_selected", shortlist)]:
            with self.subTest(function):
                rows = []
                for i in range(0, len(sources), 8):
                    rows += agreements(session, function, choices, sources[i : i + 8], translations[i : i + 8])
                tokens, whole = np.concatenate(rows), sum(row.all() for row in rows)
                figures = f"{tokens.sum()} of {tokens.size} tokens and {whole} of {len(rows)} sentences as in f32"
                print(f"{T5} int8 {function}: {figures}", flush=True)
                self.assertGreaterEqual(tokens.mean(), 0.97)


if __name__ == "__main__":
    unittest.main()
