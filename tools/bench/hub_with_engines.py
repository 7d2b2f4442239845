"""The peers that are inference engines: ONNX Runtime, CTranslate2 and llama.cpp. Each gets the model in its format."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from hub_rows import FIRST_TOKEN, Call, HubJob, unit_mean
from job import Array, Contender

# The same weights as MINILM's, exported by Hugging Face's own tool.
ONNX_MINILM = "Xenova/all-MiniLM-L6-v2"


def onnx_runtime(job: HubJob) -> Contender:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.optimizer import optimize_model

    # This fuses attention, GELU and the norms ahead of time.
    path = str(job.folder / "model.onnx")
    exported = hf_hub_download(ONNX_MINILM, "onnx/model.onnx")
    optimize_model(exported, "bert", job.config["num_attention_heads"], job.config["hidden_size"]).save_model_to_file(
        path
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    ids = job.ids
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    def load() -> Call:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda: unit_mean(session.run(None, inputs)[0])

    return job.contender(load)


def ctranslate(job: HubJob) -> Contender:
    import ctranslate2
    from tokenizers import Tokenizer

    path = str(job.folder / "ctranslate2")
    ctranslate2.converters.TransformersConverter(str(job.checkpoint)).convert(path, quantization="float32")
    settings = {"compute_type": "float32", "intra_threads": job.threads}
    ids = job.ids.tolist()
    spell = Tokenizer.from_file(str(job.checkpoint / "tokenizer.json")).id_to_token

    def load_encoder() -> Call:
        encoder = ctranslate2.Encoder(path, **settings)
        return lambda: unit_mean(np.asarray(encoder.forward_batch(ids).last_hidden_state))

    def load_decoder() -> Call:
        generator = ctranslate2.Generator(path, **settings)
        options = {"max_length": job.row.tokens, "end_token": [], "include_prompt_in_result": False}
        return lambda: np.array(generator.generate_batch([[spell(FIRST_TOKEN)]], **options)[0].sequences_ids[0])

    return job.contender(load_decoder if job.row.decodes else load_encoder)


def write_gguf(job: HubJob, path: Path) -> None:
    """As f32 and without a tokenizer. llama.cpp's own converter is in no package."""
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
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), np.ascontiguousarray(array))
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
        options.type_k = options.type_v = llama.GGML_TYPE_F32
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
