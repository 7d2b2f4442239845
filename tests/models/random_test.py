"""The example models against `transformers`, on small random checkpoints."""

import json
import unittest

import numpy as np
import transformers
from comparisons import Comparison
from harness import ROOT
from tiny import save_random

# Besides the usual form of each, a sibling that differs in all that its source leaves open.
GPT2_SIBLING = {"tie_word_embeddings": False, "n_inner": 56, "activation_function": "relu"}
LLAMA_SIBLING = {"tie_word_embeddings": False, "attention_bias": True, "mlp_bias": True, "head_dim": 12}
BASIC_RESNET = {"layer_type": "basic", "hidden_sizes": [8], "depths": [1], "num_labels": 2}
FLAN = {"tie_word_embeddings": False, "feed_forward_proj": "gated-gelu", "num_decoder_layers": 1}
CHECKPOINT = ["--config=config.json", "--weights=."]


def random_ids(*lengths):
    random = np.random.default_rng(1)
    return [random.integers(300, size=length).tolist() for length in lengths]


class Cpu(Comparison):
    target = "cpu"

    def test_gpt2(self):
        save_random(self.folder, "gpt2", transformers.AutoModelForCausalLM)
        session = self.compare_decoder("gpt2", self.folder, *random_ids(19), 5, self.target)
        with self.assertRaisesRegex(RuntimeError, "IndexOutOfRange"):
            session.call("decode", 0, 96, shape=(400,))

    def test_llama(self):
        save_random(self.folder, "llama", transformers.AutoModelForCausalLM, narrow=True, max_shard_size="20KB")
        self.compare_decoder("llama", self.folder, *random_ids(19), 5, self.target)

    def test_bert(self):
        save_random(self.folder, "bert", transformers.AutoModelForMaskedLM)
        self.compare_encoder(self.folder, random_ids(7, 33, 1), self.target)

    def test_t5(self):
        save_random(self.folder, "t5", transformers.AutoModelForSeq2SeqLM)
        self.compare_translator(self.folder, random_ids(5, 41, 1), 6, self.target)

    def test_resnet(self):
        save_random(self.folder, "resnet", transformers.AutoModelForImageClassification)
        self.compare_classifier(self.folder, self.target, size=(29, 38))


class Emulated(Cpu):
    target = "cuda-emulated"


class Siblings(Comparison):
    def test_gpt2(self):
        save_random(self.folder, "gpt2", transformers.AutoModelForCausalLM, GPT2_SIBLING)
        self.compare_decoder("gpt2", self.folder, *random_ids(40), 5)

    def test_llama(self):
        save_random(self.folder, "llama", transformers.AutoModelForCausalLM, LLAMA_SIBLING)
        self.compare_decoder("llama", self.folder, *random_ids(40), 5)

    def test_flan(self):
        save_random(self.folder, "t5", transformers.AutoModelForSeq2SeqLM, FLAN)
        self.assertNotIn("lm_head", self.axle("check", ROOT / "examples/models/t5.cc", *CHECKPOINT))
        save_random(self.folder, "t5", transformers.AutoModelForSeq2SeqLM, FLAN, own_head=True)
        self.compare_translator(self.folder, random_ids(5, 41, 1), 24)

    def test_resnet(self):
        save_random(self.folder, "resnet", transformers.AutoModelForImageClassification, BASIC_RESNET)
        self.compare_classifier(self.folder, size=(16, 16))

    def test_a_config_that_the_source_does_not_compute_is_refused(self):
        for config, message in [
            ({"model_type": "gpt2"}, "'model_type' is \"gpt2\" in the config; give llama, which is all that"),
            ({"rope_scaling": {"rope_type": "yarn"}}, "'rope_scaling.rope_type' is \"yarn\" in the config"),
        ]:
            flag = "--config=" + self.write("config.json", json.dumps(config))
            self.assert_refused(["check", ROOT / "examples/models/llama.cc", flag], message)

    def test_check_lists_unused_tensors(self):
        save_random(self.folder, "bert", transformers.AutoModel)
        lines = self.axle("check", ROOT / "examples/models/bert.cc", *CHECKPOINT).splitlines()
        unused = [line.split()[1] for line in lines if line.startswith("  unused")]
        self.assertEqual(unused, ["pooler.dense.bias", "pooler.dense.weight"])


if __name__ == "__main__":
    unittest.main()
