"""Small random checkpoints, saved by `transformers` from the configs in tiny/."""

import json
from pathlib import Path

import torch
import transformers

CONFIGS = Path(__file__).resolve().parent / "tiny"


def save_random(folder, name, kind, changes=None, narrow=False, **options):
    settings = json.loads((CONFIGS / name / "config.json").read_text()) | (changes or {})
    torch.manual_seed(0)
    model = kind.from_config(transformers.AutoConfig.for_model(**settings))
    # The usual start has small weights, no biases and plain norms, and would hide mistakes.
    for param in model.parameters():
        param.data = param.data + 0.5 * torch.randn_like(param) if param.ndim == 1 else 0.25 * torch.randn_like(param)
    model.to(torch.bfloat16 if narrow else torch.float32).save_pretrained(folder, **options)
