"""JAX's entry for the rows with gradients. A whole step is one jitted function that updates its buffers in place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from job import Contender, Job
from rows import Row
from with_jax import EPS, attention, contender, cross_entropy, fused_attention, load_operands, loss

# PyTorch's defaults for AdamW.
RATE, BETA1, BETA2, ADAM_EPS, DECAY = 1e-3, 0.9, 0.999, 1e-8, 1e-2

# An operand called `upstream` is the gradient of the result, and no argument.
FORMULAS: dict[str, Callable[..., Any]] = {
    "loss_gradient": loss,
    "linear_loss_gradients": lambda weight, x, targets: cross_entropy(x @ weight.T, targets, 1),
    "attention_gradients": attention,
}


def gpt_loss(row: Row, params: dict[str, Any], ids: Any, targets: Any) -> Any:
    sizes, operand = row.sizes, jnp.bfloat16 if row.precision == "bf16" else jnp.float32

    def norm(name: str, x: Any) -> Any:
        return (jax.nn.standardize(x, epsilon=EPS) * params[f"{name}.weight"] + params[f"{name}.bias"]).astype(operand)

    def dense(name: str, x: Any) -> Any:
        return x @ params[f"{name}.weight"].astype(operand) + params[f"{name}.bias"].astype(operand)

    x = (params["wte.weight"][ids] + params["wpe.weight"]).reshape(ids.size, -1)
    for layer in range(sizes["n_layer"]):
        fused = dense(f"h.{layer}.attn.c_attn", norm(f"h.{layer}.ln_1", x))
        q, k, v = jnp.unstack(fused.reshape(*ids.shape, 3, sizes["n_head"], -1), axis=2)
        x += dense(f"h.{layer}.attn.c_proj", fused_attention(q, k, v).reshape(x.shape))
        x += dense(f"h.{layer}.mlp.c_proj", jax.nn.gelu(dense(f"h.{layer}.mlp.c_fc", norm(f"h.{layer}.ln_2", x))))
    return cross_entropy(norm("ln_f", x) @ params["wte.weight"].astype(operand).T, targets.ravel(), 1)


def lstm_loss(row: Row, params: dict[str, Any], ids: Any, targets: Any) -> Any:
    def project(part: str, x: Any) -> Any:
        return x @ params[f"lstm.weight_{part}"].T + params[f"lstm.bias_{part}"]

    def step(layer: int, state: Any, projected: Any) -> Any:
        i, f, g, o = jnp.split(projected + project(f"hh_l{layer}", state[0]), 4, axis=1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    x = params["embedding.weight"][ids.T]
    zeros = jnp.zeros_like(x[0])
    for layer in range(row.sizes["num_layers"]):
        _, x = jax.lax.scan(partial(step, layer), (zeros, zeros), project(f"ih_l{layer}", x))
    logits = x.reshape(ids.size, -1) @ params["head.weight"].T + params["head.bias"]
    return cross_entropy(logits, targets.T.ravel(), 1)


LOSSES = {"gpt_step": gpt_loss, "lstm": lstm_loss}


def differentiating(job: Job, arrays: dict[str, Any]) -> Contender:
    def results(operands: list[Any], upstream: Any) -> tuple[Any, ...]:
        varied, fixed = operands[: job.row.gradients], operands[job.row.gradients :]
        result, backward = jax.vjp(lambda *varied: FORMULAS[job.row.model](*varied, *fixed), *varied)
        return result, *backward(upstream)

    upstream = arrays.pop("upstream", jnp.float32(1))
    call = partial(jax.jit(results), list(arrays.values()), upstream)
    return contender(call, *call())


def stepping(job: Job, arrays: dict[str, Any]) -> Contender:
    def advance(state: Any, ids: Any, targets: Any) -> tuple[Any, Any]:
        params, first, second, t = state
        result, gradients = jax.value_and_grad(partial(LOSSES[job.row.model], job.row))(params, ids, targets)
        first = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, first, gradients)
        second = jax.tree.map(lambda s, g: BETA2 * s + (1 - BETA2) * g * g, second, gradients)

        def moved(p: Any, m: Any, s: Any) -> Any:
            return p * (1 - RATE * DECAY) - RATE / (1 - BETA1**t) * m / (jnp.sqrt(s / (1 - BETA2**t)) + ADAM_EPS)

        return result, (jax.tree.map(moved, params, first, second), first, second, t + 1)

    batch = arrays.pop("ids"), arrays.pop("targets")
    state = (arrays, jax.tree.map(jnp.zeros_like, arrays), jax.tree.map(jnp.zeros_like, arrays), jnp.float32(1))
    function = jax.jit(advance, donate_argnums=0)

    def step() -> Any:
        nonlocal state
        result, state = function(state, *batch)
        return result

    return contender(step, [step() for _ in range(job.row.steps)][-1])


def jitted(job: Job) -> Contender:
    arrays = {operand.name: array for operand, array in zip(job.row.operands, load_operands(job), strict=True)}
    return stepping(job, arrays) if job.row.steps else differentiating(job, arrays)
