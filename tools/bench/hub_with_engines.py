"""The peers that are inference engines: ONNX Runtime, CTranslate2 and llama.cpp. Each gets the model in its format."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from hub_rows import FIRST_TOKEN, Call, HubJob, unit_mean
from job import Array, Contender

# The same weights as MINILM's, exported by Hugging Face's own tool.
ONNX_MINILM = "Xenova/all-MiniLM-L6-v2"
GGML_TYPES = {"f32": "F32", "bf16": "BF16", "int8": "Q8_0"}


def prepare_onnx(job: HubJob, path: Path, spins_on: bool = True) -> Callable[[], Any]:
    """Brings the file to the row's precision, and gives what makes a session of it."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    if job.row.precision == "int8":
        # It cannot infer the types of its own fused ops. 1 is ONNX's number for f32.
        quantize_dynamic(path, path, per_channel=True, extra_options={"DefaultTensorType": 1})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.add_session_config_entry("session.force_spinning_stop", "0" if spins_on else "1")
    return lambda: onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def onnx_encoder(job: HubJob) -> Contender:
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.optimizer import optimize_model

    # This fuses attention, GELU and the norms ahead of time.
    path = job.folder / "model.onnx"
    exported = hf_hub_download(ONNX_MINILM, "onnx/model.onnx")
    fused = optimize_model(exported, "bert", job.config["num_attention_heads"], job.config["hidden_size"])
    fused.save_model_to_file(str(path))
    make_session = prepare_onnx(job, path)
    ids = job.ids
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    def load() -> Call:
        session = make_session()
        return lambda: unit_mean(session.run(None, inputs)[0])

    return job.contender(load)


def onnx_translator(job: HubJob) -> Contender:
    from t5_to_onnx import export

    encoder_path, step_path = export(job)
    # Each session has threads of its own, and the encoder's must not take the steps' time.
    encoder, step = prepare_onnx(job, encoder_path, spins_on=False)(), prepare_onnx(job, step_path)()
    names = [tensor.name for tensor in step.get_inputs()]
    ids = job.ids

    def translate() -> Array:
        memory = encoder.run(None, {"ids": ids})
        past, chosen = [tensor[:, :, :0] for tensor in memory], [np.zeros_like(ids[:, :1])]
        for _ in range(job.row.tokens):
            following, *past = step.run(None, dict(zip(names, [chosen[-1], *memory, *past], strict=True)))
            chosen.append(following)
        return np.hstack(chosen[1:])

    return job.contender(lambda: translate)


def onnx_classifier(job: HubJob) -> Contender:
    import torch
    from hub_with_torch import Classifier

    path, pixels = job.folder / "model.onnx", job.pixels
    torch.onnx.export(Classifier(job).eval(), (torch.from_numpy(pixels),), path, input_names=["pixels"], dynamo=False)
    session = prepare_onnx(job, path)()
    return job.contender(lambda: lambda: session.run(None, {"pixels": pixels})[0])


def onnx_runtime(job: HubJob) -> Contender:
    return {"embed": onnx_encoder, "translate": onnx_translator, "classify": onnx_classifier}[job.row.task](job)


def ctranslate(job: HubJob) -> Contender:
    import ctranslate2
    from tokenizers import Tokenizer

    path = str(job.folder / "ctranslate2")
    precision = "int8" if job.row.precision == "int8" else "float32"
    ctranslate2.converters.TransformersConverter(str(job.checkpoint)).convert(path, quantization=precision)
    settings = {"compute_type": precision, "intra_threads": job.threads}
    ids = job.ids.tolist()
    tokenizer = Tokenizer.from_file(str(job.checkpoint / "tokenizer.json"))
    spell = tokenizer.id_to_token

    def load_encoder() -> Call:
        encoder = ctranslate2.Encoder(path, **settings)
        return lambda: unit_mean(np.asarray(encoder.forward_batch(ids).last_hidden_state))

    def load_decoder() -> Call:
        generator = ctranslate2.Generator(path, **settings)
        options = {"max_length": job.row.tokens, "end_token": [], "include_prompt_in_result": False}
        return lambda: np.array(generator.generate_batch([[spell(FIRST_TOKEN)]], **options)[0].sequences_ids[0])

    def load_translator() -> Call:
        translator = ctranslate2.Translator(path, **settings)
        sentences = [[spell(word) for word in row] for row in ids]
        options = {"beam_size": 1, "max_decoding_length": job.row.tokens, "end_token": [], "min_decoding_length": 0}

        def translate() -> Array:
            results = translator.translate_batch(sentences, **options)
            return np.array([[tokenizer.token_to_id(word) for word in result.hypotheses[0]] for result in results])

        return translate

    return job.contender({"embed": load_encoder, "decode": load_decoder, "translate": load_translator}[job.row.task])


def write_gguf(job: HubJob, path: Path) -> None:
    """Without a tokenizer. llama.cpp's own converter is in no package."""
    import gguf
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(job.checkpoint).float()
    config, is_llama = model.config, job.row.model == "llama"
    writer = gguf.GGUFWriter(path, job.row.model)
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    if is_llama:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    else:
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[job.row.model.upper()], config.num_hidden_layers)
    for name, param in model.named_parameters():
        array = param.detach().numpy()
        if re.search(r"\.c_\w+\.weight", name):
            array = array.T
        if re.search(r"[qk]_proj", name):
            # Its rotary pairs are neighbours.
            array = array.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(array.shape)
        # Its converter leaves vectors and the table of positions as they are.
        precision = job.row.precision if array.ndim == 2 and "wpe" not in name else "f32"
        kind = gguf.GGMLQuantizationType[GGML_TYPES[precision]]
        stored = gguf.quants.quantize(np.ascontiguousarray(array), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp(job: HubJob) -> Contender:
    import llama_cpp as llama

    path = job.folder / "model.gguf"
    write_gguf(job, path)
    llama._logger.set_verbose(False)
    llama.llama_backend_init()
    words = job.config["vocab_size"]

    def load() -> Call:
        # Mapped from the file, its weights would not get the huge pages that the others have.
        model_options = llama.llama_model_default_params()
        model_options.load_mode = llama.LLAMA_LOAD_MODE_NONE
        options = llama.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = job.row.tokens, job.threads, job.threads
        options.type_k = options.type_v = llama.GGML_TYPE_F32 if job.row.precision == "f32" else llama.GGML_TYPE_F16
        context = llama.llama_init_from_model(llama.llama_model_load_from_file(bytes(path), model_options), options)

        def step(token: int) -> Any:
            if llama.llama_decode(context, llama.llama_batch_get_one((llama.llama_token * 1)(token), 1)) != 0:
                raise RuntimeError("llama_decode failed")
            return np.ctypeslib.as_array(llama.llama_get_logits(context), (words,)).argmax()

        def generate() -> Array:
            llama.llama_memory_clear(llama.llama_get_memory(context), False)
            ids = [FIRST_TOKEN]
            for _ in range(job.row.tokens):
                ids.append(int(step(ids[-1])))
            return np.array(ids[1:])

        return generate

    return job.contender(load)
