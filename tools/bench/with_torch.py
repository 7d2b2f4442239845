"""The peers that start from a PyTorch module: eager, torch.compile, AOTInductor and ONNX Runtime."""

import ctypes
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from job import Array, Contender, Job
from torch.nn import functional

EPS = 1e-5


def rms_norm(x: Any, weight: Any) -> Any:
    # The exporter has no rule for the built-in, and ONNX Runtime fuses this spelling.
    if torch.onnx.is_in_onnx_export():
        return x / torch.sqrt(x.pow(2).mean(-1, keepdim=True) + EPS) * weight
    return functional.rms_norm(x, weight.shape, weight, EPS)


def loss(table: Any, ids: Any, targets: Any) -> Any:
    return functional.cross_entropy(functional.embedding(ids, table), targets)


def attention(q: Any, k: Any, v: Any) -> Any:
    """The fused kernel, which wants a batch axis. A single query sees every key."""
    return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=q.shape[1] > 1)[0]


def attention_capped(q: Any, k: Any, v: Any) -> Any:
    positions = torch.arange(q.shape[1], device=q.device)
    distance = positions[:, None] - positions
    scores = 30 * torch.tanh((q @ k.mT).float() / (30 * q.shape[2] ** 0.5)) - distance / 256
    return torch.softmax(scores.masked_fill(distance < 0, -torch.inf), -1).to(v.dtype) @ v


FORMULAS: dict[str, Callable[..., Any]] = {
    "loss": loss,
    "loss_by_hand": loss,
    "loss_class_first": lambda x, targets: functional.cross_entropy(x[None], targets[None]),
    "softmax": lambda x: torch.softmax(x, -1),
    "layer_norm": lambda weight, bias, x: functional.layer_norm(x, weight.shape, weight, bias, EPS),
    "add_rms_norm": lambda weight, x, y: rms_norm(x + y, weight),
    "column_sums": lambda x: x.sum(0),
    "transposed_add": lambda x, y: x + y.T,
    "chain": lambda x, y: torch.tanh(x * y + 1) * x,
    "matmul": torch.matmul,
    "linear": lambda weight, x: functional.linear(x, weight),
    "attention": attention,
    "attention_capped": attention_capped,
}


def to_tensor(array: Array, job: Job) -> Any:
    tensor = torch.from_numpy(array)
    if array.dtype == np.uint16:
        tensor = tensor.view(torch.bfloat16)
    # A copy, so that the peer's own allocator places it. Its losses want i64 indices.
    dtype = torch.int64 if array.dtype == np.int32 else None
    return tensor.to("cuda" if job.on_gpu else "cpu", dtype, copy=True)


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.formula = FORMULAS[job.row.model]
        for operand in job.row.operands:
            if operand.is_param:
                self.register_buffer(operand.name, to_tensor(job.load(operand), job))

    def forward(self, *inputs: Any) -> Any:
        return self.formula(*self.buffers(), *inputs)


def prepare(job: Job) -> tuple[Any, tuple[Any, ...]]:
    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    inputs = tuple(to_tensor(job.load(operand), job) for operand in job.row.operands if not operand.is_param)
    return Model(job).eval(), inputs


def contender(job: Job, call: Callable[[], Any], *outputs: Any) -> Contender:
    def repeat(count: int) -> None:
        for _ in range(count):
            call()
        if job.on_gpu:
            torch.cuda.synchronize()

    output, *gradients = (tensor.detach().float().cpu().numpy() for tensor in outputs)
    return Contender(repeat, output, tuple(gradients))


def replayed(job: Job, call: Callable[[], Any], *outputs: Any) -> Contender:
    """On a GPU, as one graph. Inductor's own graphs would copy the inputs at every call."""
    if not job.on_gpu:
        return contender(job, call, *outputs)
    graph = torch.cuda.CUDAGraph()
    # The graph holds only addresses, so the closure keeps their tensors alive.
    result = contender(job, lambda: (graph.replay(), call), *outputs)
    with torch.cuda.graph(graph):
        call()
    return result


def eager(job: Job) -> Contender:
    model, inputs = prepare(job)
    operands = (*model.buffers(), *inputs)
    return contender(job, lambda: model.formula(*operands), model(*inputs))


def let_inductor_vectorise() -> None:
    """Where SLEEF is a separate library, as on conda-forge, Inductor's probe fails and it emits scalar code."""
    import torch._inductor.config

    ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"), ctypes.RTLD_GLOBAL)
    torch._inductor.config.cpp.vec_isa_ok = True


def compiled(job: Job) -> Contender:
    let_inductor_vectorise()
    model, inputs = prepare(job)
    model = torch.compile(
        model, fullgraph=True, dynamic=False, options={"freezing": True, "coordinate_descent_tuning": job.on_gpu}
    )
    return replayed(job, lambda: model(*inputs), model(*inputs))


def aot_inductor(job: Job) -> Contender:
    let_inductor_vectorise()
    model, inputs = prepare(job)
    package = torch._inductor.aoti_compile_and_package(
        torch.export.export(model, inputs),
        package_path=str(job.folder / "model.pt2"),
        inductor_configs={"freezing": True},
    )
    # The loader itself, without the Python wrapper that flattens arguments.
    loader = torch._inductor.aoti_load_package(package).loader
    return contender(job, lambda: loader.run(list(inputs)), loader.run(list(inputs))[0])


def onnx_runtime(job: Job) -> Contender:
    import onnxruntime

    model, inputs = prepare(job)
    path = str(job.folder / "model.onnx")
    names = [operand.name for operand in job.row.operands if not operand.is_param]
    torch.onnx.export(model, inputs, path, input_names=names, output_names=["output"], opset_version=20, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    output = torch.empty(job.row.output_shape)
    binding = session.io_binding()
    for name, tensor in zip(names, inputs, strict=True):
        binding.bind_cpu_input(name, tensor.numpy())
    binding.bind_output("output", "cpu", 0, np.float32, output.shape, output.data_ptr())
    session.run_with_iobinding(binding)
    return contender(job, lambda: (session.run_with_iobinding(binding), inputs, output), output)


def gpu_ceilings() -> tuple[float, float]:
    """Bytes per second read and written by a copy far larger than the cache, and operations per second of cuBLAS."""
    source = torch.ones(1 << 30, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    x = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")

    def seconds(call: Callable[[], Any], calls: int = 20) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    copy, product = (min(seconds(call) for _ in range(3)) for call in (lambda: target.copy_(source), lambda: x @ x))
    return 2 * len(source) / copy, 2 * len(x) ** 3 / product
