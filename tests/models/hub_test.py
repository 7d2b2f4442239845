"""The examples against `transformers` on downloaded checkpoints. Run them with tools/test.sh -C hub -R hub."""

import unittest

from applications import Application
from comparisons import Comparison
from fetch import fetch
from harness import ROOT
from texts import EDGES, PROSE, RUNS, VARIED, assert_same_tokens, mixtures, reference

GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"
STORY = " ".join(PROSE)


def encode(checkpoint, *texts):
    return [encoding.ids for encoding in reference(checkpoint).encode_batch(texts)]


class Models(Comparison):
    def test_decoders(self):
        for name, model in [("gpt2", GPT2), ("gpt2", DISTILGPT2), ("llama", SMOL)]:
            with self.subTest(model):
                checkpoint = fetch(model)
                self.compare_decoder(name, checkpoint, *encode(checkpoint, STORY), 32)

    def test_encoder(self):
        checkpoint = fetch(MINILM)
        self.compare_encoder(checkpoint, encode(checkpoint, *PROSE, STORY * 4, ""))

    def test_translators(self):
        for model in [T5, FLAN]:
            with self.subTest(model):
                checkpoint = fetch(model)
                texts = ["translate English to German: " + text for text in [*PROSE[:2], STORY * 2]]
                self.compare_translator(checkpoint, encode(checkpoint, *texts), 8)

    def test_classifier(self):
        self.compare_classifier(fetch("microsoft/resnet-50"))

    def test_tokenizers(self):
        for model in [GPT2, SMOL, MINILM]:
            assert_same_tokens(self, fetch(model), VARIED + EDGES + RUNS + mixtures(3000), decodes=model != MINILM)
        # docs/examples.md lists where SentencePiece and `tokenizers` part.
        assert_same_tokens(self, fetch(T5), VARIED + EDGES, decodes=False)
        assert_same_tokens(self, fetch(FLAN), PROSE)


class Applications(Application):
    def command(self, name, checkpoint):
        # The script fetches its usual models itself.
        return [ROOT / "tools/example.sh", name, *([f"--model={checkpoint}"] if "distil" in str(checkpoint) else [])]

    def test_complete(self):
        for model in [GPT2, DISTILGPT2]:
            self.compare_completion(fetch(model))

    def test_chat(self):
        self.compare_chat(fetch(SMOL), 40)

    def test_rank(self):
        self.assertIn("kitten", self.compare_ranking(fetch(MINILM), 256))

    def test_translate(self):
        checkpoint = fetch(T5)
        self.compare_translation(checkpoint, beams=1, count=64)
        self.compare_translation(checkpoint, beams=4, count=64)
        self.compare_translation(checkpoint, beams=4, count=24, shortlist="La maison est merveilleuse. Où est la gare?")


if __name__ == "__main__":
    unittest.main()
