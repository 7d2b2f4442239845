"""The peers that run the models of `transformers`: eager, torch.compile and AOTInductor."""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from hub_rows import FIRST_TOKEN, Call, HubJob
from job import Array, Contender
from torch.utils.flop_counter import FlopCounterMode
from with_torch import let_inductor_vectorise


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """No row is padded, so it is spared the mask."""

    def __init__(self, job: HubJob) -> None:
        super().__init__()
        self.bert = transformers.BertModel.from_pretrained(job.checkpoint, add_pooling_layer=False).eval()

    def forward(self, ids: Any) -> Any:
        return torch.nn.functional.normalize(self.bert(ids).last_hidden_state.sum(1))


class Classifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, job: HubJob) -> None:
        super().__init__()
        self.resnet = transformers.AutoModelForImageClassification.from_pretrained(job.checkpoint).eval()

    def forward(self, pixels: Any) -> Any:
        return self.resnet(pixels).logits


def classifier_work(job: HubJob) -> tuple[int, int]:
    """Its weights, and the operations in its convolutions and its last matrix."""
    model = Classifier(job)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model(torch.from_numpy(job.pixels))
    return sum(param.numel() for param in model.parameters()), counter.get_total_flops()


def prepare(job: HubJob) -> None:
    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)


def load_decoder(job: HubJob, optimise: Callable[[Any], Any]) -> Call:
    dtype = torch.bfloat16 if job.row.precision == "bf16" else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(job.checkpoint, dtype=dtype).eval()
    cache = transformers.StaticCache(config=model.config, max_cache_len=job.row.tokens)

    def step(ids: Any, positions: Any) -> Any:
        return model(ids, position_ids=positions, past_key_values=cache).logits.argmax(-1)

    # The first step makes the cache's tensors.
    step(torch.tensor([[FIRST_TOKEN]]), torch.tensor([[0]]))
    optimised = optimise(step)

    def generate() -> Array:
        cache.reset()
        ids = [torch.tensor([[FIRST_TOKEN]])]
        for position in range(job.row.tokens):
            ids.append(optimised(ids[-1], torch.tensor([[position]])))
        return np.array([int(token) for token in ids[1:]])

    return generate


def in_process(job: HubJob, optimise: Callable[[Any], Any]) -> Contender:
    prepare(job)
    if job.row.task == "decode":
        return job.contender(lambda: load_decoder(job, optimise))
    kind, given = (Classifier, job.pixels) if job.row.task == "classify" else (Encoder, job.ids)
    tensor = torch.from_numpy(given)

    def load() -> Call:
        model = optimise(kind(job))
        return lambda: model(tensor).numpy()

    return job.contender(load)


def eager(job: HubJob) -> Contender:
    return in_process(job, lambda model: model)


def compiled(job: HubJob) -> Contender:
    let_inductor_vectorise()
    return in_process(job, lambda model: torch.compile(model, dynamic=False, options={"freezing": True}))


def aot_inductor(job: HubJob) -> Contender:
    """Also saves the seconds that exporting and compiling took. The compile row starts from an empty cache."""
    if job.row.kind == "compile":
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.folder / "inductor")
    prepare(job)
    let_inductor_vectorise()
    model, ids = Encoder(job).eval(), torch.from_numpy(job.ids)
    start = time.perf_counter()
    package = torch._inductor.aoti_compile_and_package(
        torch.export.export(model, (ids,)),
        package_path=str(job.folder / "model.pt2"),
        inductor_configs={"freezing": True},
    )
    np.save(job.path_of("aoti_seconds"), time.perf_counter() - start)

    def load() -> Call:
        loader = torch._inductor.aoti_load_package(package).loader
        return lambda: loader.run([ids])[0].numpy()

    return job.contender(load)


def regret_in_f32(job: HubJob) -> Callable[[Array], float]:
    """Gives the mean by which the f32 logit of each chosen id falls short of the best, given the ids before it."""
    prepare(job)
    translates = job.row.task == "translate"
    kind = transformers.AutoModelForSeq2SeqLM if translates else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(job.checkpoint, dtype=torch.float32).eval()

    def regret(chosen: Array) -> float:
        ids = torch.from_numpy(chosen).long().reshape(job.row.batch, job.row.tokens)
        before = torch.nn.functional.pad(ids[:, :-1], (1, 0), value=0 if translates else FIRST_TOKEN)
        logits = (model(torch.from_numpy(job.ids), decoder_input_ids=before) if translates else model(before)).logits
        return float((logits.amax(-1, keepdim=True) - logits.gather(-1, ids[..., None])).mean())

    return regret
