"""PyTorch's entries for the rows with gradients: autograd and fused AdamW, eager or under torch.compile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from job import Contender, Job
from torch.nn import functional
from with_torch import attention, contender, let_inductor_vectorise, loss, to_tensor

Formula = Callable[..., Any]

# An operand called `upstream` is the gradient of the result, and no argument.
FORMULAS: dict[str, Formula] = {
    "loss_gradient": loss,
    "linear_loss_gradients": lambda weight, x, targets: functional.cross_entropy(functional.linear(x, weight), targets),
    "attention_gradients": attention,
}


def gpt_loss(sizes: dict[str, int], params: dict[str, Any], ids: Any, targets: Any) -> Any:
    def norm(name: str, x: Any) -> Any:
        return functional.layer_norm(x, x.shape[-1:], params[f"{name}.weight"], params[f"{name}.bias"])

    def dense(name: str, x: Any) -> Any:
        return torch.addmm(params[f"{name}.bias"], x, params[f"{name}.weight"])

    x = (functional.embedding(ids, params["wte.weight"]) + params["wpe.weight"]).flatten(0, 1)
    for layer in range(sizes["n_layer"]):
        fused = dense(f"h.{layer}.attn.c_attn", norm(f"h.{layer}.ln_1", x))
        q, k, v = (part.transpose(1, 2) for part in fused.view(*ids.shape, 3, sizes["n_head"], -1).unbind(2))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + dense(f"h.{layer}.attn.c_proj", mixed.transpose(1, 2).reshape(x.shape))
        wide = functional.gelu(dense(f"h.{layer}.mlp.c_fc", norm(f"h.{layer}.ln_2", x)), approximate="tanh")
        x = x + dense(f"h.{layer}.mlp.c_proj", wide)
    return functional.cross_entropy(functional.linear(norm("ln_f", x), params["wte.weight"]), targets.flatten())


def differentiating(job: Job, tensors: dict[str, Any], formula: Formula) -> Contender:
    upstream = tensors.pop("upstream", None)
    varied = [tensor.requires_grad_() for tensor in list(tensors.values())[: job.row.gradients]]

    def call() -> tuple[Any, ...]:
        result = formula(*tensors.values())
        return result, *torch.autograd.grad(result, varied, upstream)

    return contender(job, call, *call())


def stepping(job: Job, tensors: dict[str, Any], formula: Formula) -> Contender:
    ids, targets = tensors.pop("ids"), tensors.pop("targets")
    optimiser = torch.optim.AdamW([param.requires_grad_() for param in tensors.values()], fused=True)

    def step() -> Any:
        result = formula(tensors, ids, targets)
        result.backward()
        optimiser.step()
        optimiser.zero_grad()
        return result

    return contender(job, step, [step() for _ in range(job.row.steps)][-1])


def training(job: Job, prepare: Callable[[Formula], Formula]) -> Contender:
    torch.set_num_threads(job.threads)
    tensors = {operand.name: to_tensor(job.load(operand), job) for operand in job.row.operands}
    if job.row.steps:
        return stepping(job, tensors, prepare(partial(gpt_loss, job.row.sizes)))
    return differentiating(job, tensors, prepare(FORMULAS[job.row.model]))


def eager(job: Job) -> Contender:
    return training(job, lambda formula: formula)


def compiled(job: Job) -> Contender:
    let_inductor_vectorise()
    return training(job, partial(torch.compile, fullgraph=True, dynamic=False))
