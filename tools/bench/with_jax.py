"""The JAX peer."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from job import Contender, Job

EPS = 1e-5


def cross_entropy(logits: Any, targets: Any, axis: int) -> Any:
    logits = logits.astype(jnp.float32)
    picked = jnp.take_along_axis(logits, jnp.expand_dims(targets, axis), axis).squeeze(axis)
    return (jax.nn.logsumexp(logits, axis) - picked).mean()


def loss(table: Any, ids: Any, targets: Any) -> Any:
    return cross_entropy(table[ids], targets, 1)


def rms_norm(x: Any, weight: Any) -> Any:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + EPS) * weight


def fused_attention(q: Any, k: Any, v: Any) -> Any:
    """Causal, on [batch, token, head, depth]. On a GPU it is cuDNN's."""
    implementation: Any = "cudnn" if jax.default_backend() == "gpu" else None
    return jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=implementation)


def attention_capped(q: Any, k: Any, v: Any) -> Any:
    distance = jnp.arange(q.shape[1])[:, None] - jnp.arange(q.shape[1])
    scores = 30 * jnp.tanh((q @ k.mT).astype(jnp.float32) / (30 * q.shape[2] ** 0.5)) - distance / 256
    return jax.nn.softmax(jnp.where(distance >= 0, scores, -jnp.inf)).astype(v.dtype) @ v


def attention(q: Any, k: Any, v: Any) -> Any:
    if jax.default_backend() == "gpu":
        return fused_attention(q[:, :, None], k[:, :, None], v[:, :, None])[:, :, 0]
    visible = jnp.tri(q.shape[1], k.shape[1], k.shape[1] - q.shape[1], dtype=bool)
    return jax.nn.softmax(jnp.where(visible, q @ k.mT / q.shape[2] ** 0.5, -jnp.inf)) @ v


FORMULAS: dict[str, Callable[..., Any]] = {
    "loss": loss,
    "loss_by_hand": loss,
    "loss_class_first": lambda x, targets: cross_entropy(x, targets, 0),
    "softmax": jax.nn.softmax,
    "layer_norm": lambda weight, bias, x: jax.nn.standardize(x, epsilon=EPS) * weight + bias,
    "add_rms_norm": lambda weight, x, y: rms_norm(x + y, weight),
    "column_sums": lambda x: x.sum(0),
    "transposed_add": lambda x, y: x + y.T,
    "chain": lambda x, y: jnp.tanh(x * y + 1) * x,
}
# These take their operands as they are stored.
PRODUCTS: dict[str, Callable[..., Any]] = {
    "matmul": jnp.matmul,
    "linear": lambda x, weight: x @ weight.T,
    "attention": attention,
    "attention_capped": attention_capped,
}


def load_operands(job: Job) -> list[Any]:
    jax.config.update("jax_platforms", "cuda" if job.on_gpu else "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    arrays = [job.load(operand) for operand in job.row.operands]
    return [jnp.array(array.view(jnp.bfloat16) if array.dtype == np.uint16 else array) for array in arrays]


def contender(call: Callable[[], Any], *outputs: Any) -> Contender:
    def repeat(count: int) -> None:
        for _ in range(count - 1):
            call()
        jax.block_until_ready(call())

    output, *gradients = (np.asarray(array, np.float32) for array in outputs)
    return Contender(repeat, output, tuple(gradients))


def jitted(job: Job) -> Contender:
    operands = load_operands(job)

    def formula(*operands: Any) -> Any:
        # Like Axle's models, it computes in f32; XLA fuses the conversions.
        wide = [operand if operand.dtype == jnp.int32 else operand.astype(jnp.float32) for operand in operands]
        return FORMULAS[job.row.model](*wide).astype(jnp.bfloat16 if job.row.output_dtype == "bf16" else jnp.float32)

    function = jax.jit(PRODUCTS.get(job.row.model, formula))
    return contender(lambda: function(*operands), function(*operands))
