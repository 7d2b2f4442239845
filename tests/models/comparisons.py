"""Compares each kind of example model with `transformers`, on whatever checkpoint a test gives."""

import tempfile
from contextlib import closing

import numpy as np
import torch
import transformers
from compiled import Session
from harness import Case

torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()


def load(kind, checkpoint):
    # In f32, its own rounding moves GPT-2's logits by about as much as the tests allow.
    return kind.from_pretrained(checkpoint, torch_dtype=torch.float64, attn_implementation="eager").eval()


def padded(sequences):
    lengths = [len(ids) for ids in sequences]
    ids = torch.tensor([ids + [0] * (max(lengths) - len(ids)) for ids in sequences])
    return ids, lengths, (torch.arange(ids.shape[1]) < torch.tensor(lengths)[:, None]).long()


def sentence_embeddings(model, sequences):
    ids, _, mask = padded(sequences)
    states = model(ids, mask).last_hidden_state
    return torch.nn.functional.normalize((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).numpy()


class Comparison(Case):
    def open(self, name, checkpoint, target="cpu", precision="f32", settings=None):
        out = tempfile.mkdtemp(dir=self.folder)
        return self.enterContext(closing(Session(name, checkpoint, out, target, precision, settings)))

    def assert_logits(self, found, expected):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)
        np.testing.assert_array_equal(np.argmax(found, -1), np.argmax(expected, -1))

    def compare_decoder(self, name, checkpoint, prompt, steps, target="cpu"):
        model = load(transformers.AutoModelForCausalLM, checkpoint)
        session = self.open(name, checkpoint, target)
        shape = (model.config.vocab_size,)
        # What an earlier text left in the cache must not show.
        session.call("prefill", prompt[::-1] + prompt, 0, shape=shape)
        cut = len(prompt) // 3
        session.call("prefill", prompt[:cut], 0, shape=shape)
        logits, ids = [session.call("prefill", prompt[cut:], cut, shape=shape)], list(prompt)
        for _ in range(steps):
            ids.append(int(logits[-1].argmax()))
            logits.append(session.call("decode", ids[-1], len(ids) - 1, shape=shape))
        self.assert_logits(np.stack(logits), model(torch.tensor([ids])).logits[0, len(prompt) - 1 :].numpy())
        return session

    def compare_encoder(self, checkpoint, sequences, target="cpu"):
        model = load(transformers.AutoModel, checkpoint)
        session = self.open("bert", checkpoint, target)
        for batch in [sequences, sequences[:1]]:
            ids, lengths, _ = padded(batch)
            found = session.call("forward", ids, lengths, shape=(len(batch), model.config.hidden_size))
            np.testing.assert_allclose(found, sentence_embeddings(model, batch), rtol=0, atol=1e-5)

    def compare_classifier(self, checkpoint, target="cpu", size=(224, 224)):
        model = load(transformers.AutoModelForImageClassification, checkpoint)
        session = self.open("resnet", checkpoint, target, settings=f"height={size[0]},width={size[1]}")
        for batch in [2, 1]:
            pixels = np.random.default_rng(batch).standard_normal((batch, 3, *size), np.float32)
            found = np.empty((batch, model.config.num_labels), np.float32)
            session.call_on("forward", pixels, found)
            self.assert_logits(found, model(torch.from_numpy(pixels).double()).logits.numpy())

    def compare_translator(self, checkpoint, sequences, steps, target="cpu"):
        model = load(transformers.AutoModelForSeq2SeqLM, checkpoint)
        session = self.open("t5", checkpoint, target)
        random = np.random.default_rng(0)
        words = np.arange(model.config.vocab_size)
        shortlist = random.permutation(words)[: len(words) // 3]
        session.call("select", shortlist)
        for function, choices, batch in [("decode", words, sequences), ("decode_selected", shortlist, sequences[1:])]:
            ids, lengths, mask = padded(batch)
            session.call("encode", ids, lengths)
            rows = np.arange(len(batch))[:, None]
            texts, parents = np.zeros((len(batch), 1, 1), np.int64), np.zeros_like(rows)
            for step in range(steps):
                beams = texts.shape[1]
                found = session.call(function, texts[..., -1], parents, shape=(len(batch), beams, len(choices)))
                logits = model(
                    ids.repeat_interleave(beams, 0),
                    mask.repeat_interleave(beams, 0),
                    torch.from_numpy(texts).flatten(0, 1),
                ).logits[:, -1, choices]
                self.assert_logits(found, logits.log_softmax(-1).numpy().reshape(found.shape))
                # Beams fork, swap and die, and their number changes.
                parents = random.integers(beams, size=(len(batch), 2 + step % 3))
                ranks = np.argsort(-found[rows, parents])[:, range(parents.shape[1]), range(parents.shape[1])]
                texts = np.concatenate([texts[rows, parents], choices[ranks][..., None]], -1)
