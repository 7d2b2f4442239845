"""PyTorch's entries for the rows that are whole transformers, as plain functions without the overhead of modules."""

from collections.abc import Callable
from typing import Any

import torch
from job import Contender, Job
from torch.nn import functional
from with_torch import contender, let_inductor_vectorise, replayed, to_tensor


def norm(params: dict[str, Any], name: str, x: Any, eps: float = 1e-5) -> Any:
    return functional.layer_norm(x, x.shape[-1:], params[f"{name}.weight"], params[f"{name}.bias"], eps)


def gpt_logits(sizes: dict[str, int], params: dict[str, Any], ids: Any, positions: Any, attend: Any) -> Any:
    def dense(name: str, x: Any) -> Any:
        return torch.addmm(params[f"{name}.bias"], x, params[f"{name}.weight"])

    x = (functional.embedding(ids, params["wte.weight"]) + positions).flatten(0, 1)
    for layer in range(sizes["n_layer"]):
        fused = dense(f"h.{layer}.attn.c_attn", norm(params, f"h.{layer}.ln_1", x))
        q, k, v = (part.transpose(1, 2) for part in fused.view(*ids.shape, 3, sizes["n_head"], -1).unbind(2))
        x = x + dense(f"h.{layer}.attn.c_proj", attend(layer, q, k, v).transpose(1, 2).reshape(x.shape))
        wide = functional.gelu(dense(f"h.{layer}.mlp.c_fc", norm(params, f"h.{layer}.ln_2", x)), approximate="tanh")
        x = x + dense(f"h.{layer}.mlp.c_proj", wide)
    return functional.linear(norm(params, "ln_f", x), params["wte.weight"])


def gpt_decode(sizes: dict[str, int], params: dict[str, Any]) -> Callable[[], Any]:
    table = params["wpe.weight"]
    ids = torch.zeros(1, 1, dtype=torch.long, device=table.device)
    start = torch.zeros(1, dtype=torch.long, device=table.device)
    shape = (1, sizes["n_head"], len(table), sizes["n_embd"] // sizes["n_head"])
    caches = [(table.new_zeros(shape), table.new_zeros(shape)) for _ in range(sizes["n_layer"])]

    def attend(layer: int, q: Any, k: Any, v: Any) -> Any:
        keys, values = caches[layer]
        keys[:, :, start], values[:, :, start] = k, v
        visible = torch.arange(len(table), device=table.device)[None] <= start
        return functional.scaled_dot_product_attention(q, keys, values, visible)

    def step() -> Any:
        logits = gpt_logits(sizes, params, ids, table[start], attend)[0]
        ids.copy_(logits.argmax())
        start.copy_((start + 1) % len(table))
        return logits

    return step


def bert(sizes: dict[str, int], params: dict[str, Any]) -> Callable[[], Any]:
    """No row is padded, so it is spared the mask. The three projections of attention are one product."""
    ids = params["ids"]
    layers = [f"encoder.layer.{number}" for number in range(sizes["num_hidden_layers"])]
    for layer in layers:
        for part in ["weight", "bias"]:
            roles = [params[f"{layer}.attention.self.{role}.{part}"] for role in ["query", "key", "value"]]
            params[f"{layer}.fused.{part}"] = torch.cat(roles)

    def dense(name: str, x: Any) -> Any:
        return functional.linear(x, params[f"{name}.weight"], params[f"{name}.bias"])

    def output(name: str, x: Any, branch: Any) -> Any:
        return norm(params, f"{name}.LayerNorm", x + dense(f"{name}.dense", branch), 1e-12)

    def encode() -> Any:
        words, places, kinds = (
            params[f"embeddings.{name}_embeddings.weight"] for name in ["word", "position", "token_type"]
        )
        x = norm(params, "embeddings.LayerNorm", words[ids] + places[: ids.shape[1]] + kinds[0], 1e-12)
        for layer in layers:
            fused = dense(f"{layer}.fused", x).view(*ids.shape, 3, sizes["num_attention_heads"], -1)
            mixed = functional.scaled_dot_product_attention(*fused.permute(2, 0, 3, 1, 4)).transpose(1, 2)
            x = output(f"{layer}.attention.output", x, mixed.reshape(x.shape))
            x = output(f"{layer}.output", x, functional.gelu(dense(f"{layer}.intermediate.dense", x)))
        return functional.normalize(x.float().sum(1))

    return encode


def prepare(job: Job) -> Callable[[], Any]:
    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    tensors = {operand.name: to_tensor(job.load(operand), job) for operand in job.row.operands}
    if job.row.precision == "bf16":
        tensors = {name: x.bfloat16() if x.is_floating_point() else x for name, x in tensors.items()}
    return {"bert": bert, "gpt_decode": gpt_decode}[job.row.model](job.row.sizes, tensors)


def eager(job: Job) -> Contender:
    call = prepare(job)
    return contender(job, call, call())


def compiled(job: Job) -> Contender:
    """The tuning also lets Inductor write a product with one row as a reduction of its own."""
    let_inductor_vectorise()
    call = torch.compile(prepare(job), fullgraph=True, dynamic=False, options={"coordinate_descent_tuning": job.on_gpu})
    return replayed(job, call, call())
