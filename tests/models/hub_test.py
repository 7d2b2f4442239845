"""The examples against `transformers` on downloaded checkpoints. Run them with tools/test.sh -C hub -R hub."""

import unittest

import tokenizers
from comparisons import Comparison
from fetch import fetch

GPT2S = ["openai-community/gpt2", "distilbert/distilgpt2"]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
T5S = ["google-t5/t5-small", "google/flan-t5-small"]

PROMPT = "The lighthouse keeper had not seen a ship for 41 days, and so, when the fog lifted on Tuesday,"
SENTENCES = ["The house is wonderful.", "Where is the nearest railway station, and when does the last train leave?"]


def encode(checkpoint, text):
    tokenizer = tokenizers.Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer.encode(text).ids


class Models(Comparison):
    def test_decoders(self):
        for name, model in [*(("gpt2", model) for model in GPT2S), ("llama", SMOL)]:
            with self.subTest(model):
                checkpoint = fetch(model)
                self.compare_decoder(name, checkpoint, encode(checkpoint, PROMPT * 4), 32)

    def test_encoder(self):
        checkpoint = fetch(MINILM)
        self.compare_encoder(checkpoint, [encode(checkpoint, text) for text in [*SENTENCES, PROMPT * 12, ""]])

    def test_translators(self):
        for model in T5S:
            with self.subTest(model):
                checkpoint = fetch(model)
                texts = ["translate English to German: " + text for text in [*SENTENCES, PROMPT * 6]]
                self.compare_translator(checkpoint, [encode(checkpoint, text) for text in texts], 8)


if __name__ == "__main__":
    unittest.main()
