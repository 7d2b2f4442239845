"""Downloads a model from the Hugging Face hub into its usual cache, with progress, and prints its folder."""

import sys
from pathlib import Path

from huggingface_hub import constants, snapshot_download

# Repositories also hold the same weights for other frameworks.
WANTED = [
    "config.json",
    "generation_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "spiece.model",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
]


def fetch(model: str) -> Path:
    # A huge timeout is how one asks for none, but the hub's client overflows on any above 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 24 * 60 * 60)
    return Path(snapshot_download(model, allow_patterns=WANTED))


if __name__ == "__main__":
    try:
        print(fetch(sys.argv[1]))
    except Exception as error:
        sys.exit(f"'{sys.argv[1]}' is no folder, and cannot be fetched from the hub: {error}")
