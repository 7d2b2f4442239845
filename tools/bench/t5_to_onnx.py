"""Exports the T5 of `transformers` for greedy decoding, as an encoder and as a step that takes its caches."""

import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from hub_rows import HubJob


class Part(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, t5: Any, tokens: int) -> None:
        super().__init__()
        self.t5 = t5
        # Of the last query, so its end serves every earlier one.
        self.bias = t5.decoder.block[0].layer[0].SelfAttention.compute_bias(tokens, tokens)[:, :, -1:]

    def heads(self, x: Any) -> Any:
        return x.view(int(x.shape[0]), int(x.shape[1]), self.t5.config.num_heads, -1).transpose(1, 2)

    def attend(self, layer: Any, x: Any, keys: Any, values: Any, bias: Any = None) -> Any:
        scores = self.heads(layer.q(x)) @ keys.transpose(2, 3)
        mixed = (scores if bias is None else scores + bias).softmax(-1) @ values
        return layer.o(mixed.view(int(x.shape[0]), 1, -1))


class Encoder(Part):
    """Gives the keys and the values that each layer of the decoder attends to."""

    def forward(self, ids: Any) -> list[Any]:
        states = self.t5.encoder.embed_tokens(ids)
        tokens = int(ids.shape[1])
        bias = self.t5.encoder.block[0].layer[0].SelfAttention.compute_bias(tokens, tokens)
        for block in self.t5.encoder.block:
            states = block(states, position_bias=bias)[0]
        states = self.t5.encoder.final_layer_norm(states)
        layers = [block.layer[1].EncDecAttention for block in self.t5.decoder.block]
        return [self.heads(project(states)) for layer in layers for project in (layer.k, layer.v)]


class Step(Part):
    """Takes the encoder's tensors and then as many of its own, and gives the next ids and its own again."""

    def forward(self, ids: Any, *caches: Any) -> list[Any]:
        memory, past, present = iter(caches), iter(caches[len(caches) // 2 :]), []
        x = self.t5.shared(ids)
        for own, cross, feed_forward in (block.layer for block in self.t5.decoder.block):
            normed, layer = own.layer_norm(x), own.SelfAttention
            keys, values = (torch.cat([next(past), self.heads(project(normed))], 2) for project in (layer.k, layer.v))
            present += [keys, values]
            x = x + self.attend(layer, normed, keys, values, self.bias[..., -keys.shape[2] :])
            x = feed_forward(x + self.attend(cross.EncDecAttention, cross.layer_norm(x), next(memory), next(memory)))
        return [self.t5.lm_head(self.t5.decoder.final_layer_norm(x)).argmax(-1), *present]


def export(job: HubJob) -> tuple[Path, Path]:
    torch.set_grad_enabled(False)
    # All extents but that of the past are meant to be fixed.
    warnings.simplefilter("ignore", torch.jit.TracerWarning)
    t5 = transformers.T5ForConditionalGeneration.from_pretrained(job.checkpoint, attn_implementation="eager").eval()
    encoder, ids = Encoder(t5, job.row.tokens), torch.from_numpy(job.ids)
    memory = encoder(ids)
    past = [tensor[:, :, :1].clone() for tensor in memory]
    names = ["ids", *(f"cache{i}" for i in range(2 * len(memory)))]
    paths = job.folder / "encoder.onnx", job.folder / "step.onnx"
    options = {"opset_version": 20, "dynamo": False}
    torch.onnx.export(encoder.eval(), (ids,), paths[0], input_names=["ids"], **options)
    growing = {name: {2: "past"} for name in names[-len(past) :]}
    step = Step(t5, job.row.tokens).eval()
    torch.onnx.export(step, (ids[:, :1], *memory, *past), paths[1], input_names=names, dynamic_axes=growing, **options)
    return paths
