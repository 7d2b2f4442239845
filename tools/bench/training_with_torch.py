"""PyTorch's entries for the rows with gradients: autograd and fused AdamW, eager or under torch.compile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from job import Contender, Job
from torch.nn import functional
from transformers_with_torch import gpt_logits
from with_torch import attention, contender, let_inductor_vectorise, loss, replayed, to_tensor

Formula = Callable[..., Any]
Timed = Callable[..., Contender]

# An operand called `upstream` is the gradient of the result, and no argument.
FORMULAS: dict[str, Formula] = {
    "loss_gradient": loss,
    "linear_loss_gradients": lambda weight, x, targets: functional.cross_entropy(functional.linear(x, weight), targets),
    "attention_gradients": attention,
}


def gpt_loss(sizes: dict[str, int], params: dict[str, Any], ids: Any, targets: Any) -> Any:
    def attend(layer: int, q: Any, k: Any, v: Any) -> Any:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    logits = gpt_logits(sizes, params, ids, params["wpe.weight"], attend)
    return functional.cross_entropy(logits, targets.flatten())


@torch.compiler.disable  # type: ignore[untyped-decorator]
def fused_lstm(*arguments: Any, **options: Any) -> Any:
    """The function behind torch.nn.LSTM, which torch.compile likewise leaves alone."""
    return torch.lstm(*arguments, **options)


def lstm_loss(sizes: dict[str, int], params: dict[str, Any], ids: Any, targets: Any) -> Any:
    """With tokens outermost, as the fused function prefers."""
    layers = sizes["num_layers"]
    kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    weights = [params[f"lstm.{kind}_l{layer}"] for layer in range(layers) for kind in kinds]
    x = functional.embedding(ids.T, params["embedding.weight"])
    zeros = x.new_zeros(layers, *x.shape[1:])
    options = {"dropout": 0.0, "train": True, "bidirectional": False, "batch_first": False}
    x, _, _ = fused_lstm(x, (zeros, zeros), weights, has_biases=True, num_layers=layers, **options)
    logits = functional.linear(x.flatten(0, 1), params["head.weight"], params["head.bias"])
    return functional.cross_entropy(logits, targets.T.flatten())


LOSSES = {"gpt_step": gpt_loss, "lstm": lstm_loss}


def differentiating(job: Job, tensors: dict[str, Any], formula: Formula, timed: Timed) -> Contender:
    upstream = tensors.pop("upstream", None)
    varied = [tensor.requires_grad_() for tensor in list(tensors.values())[: job.row.gradients]]

    def call() -> tuple[Any, ...]:
        result = formula(*tensors.values())
        return result, *torch.autograd.grad(result, varied, upstream)

    return timed(job, call, *(tensor.detach() for tensor in call()))


def stepping(job: Job, tensors: dict[str, Any], formula: Formula, timed: Timed) -> Contender:
    ids, targets = tensors.pop("ids"), tensors.pop("targets")
    optimiser = torch.optim.AdamW(
        [param.requires_grad_() for param in tensors.values()], fused=True, capturable=job.on_gpu
    )

    def step() -> Any:
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=job.row.precision == "bf16"):
            result = formula(tensors, ids, targets)
        result.backward()
        optimiser.step()
        optimiser.zero_grad()
        return result.detach()

    return timed(job, step, [step() for _ in range(job.row.steps)][-1])


def training(job: Job, prepare: Callable[[Formula], Formula], timed: Timed) -> Contender:
    torch.set_num_threads(job.threads)
    tensors = {operand.name: to_tensor(job.load(operand), job) for operand in job.row.operands}
    if job.row.steps:
        return stepping(job, tensors, prepare(partial(LOSSES[job.row.model], job.row.sizes)), timed)
    return differentiating(job, tensors, prepare(FORMULAS[job.row.model]), timed)


def eager(job: Job) -> Contender:
    return training(job, lambda formula: formula, contender)


def compiled(job: Job) -> Contender:
    let_inductor_vectorise()
    return training(job, partial(torch.compile, fullgraph=job.row.model != "lstm", dynamic=False), replayed)
