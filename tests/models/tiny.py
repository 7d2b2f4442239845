"""Small random checkpoints, saved by `transformers` from the configs in tiny/, and tokenizers to go with them."""

import json
from pathlib import Path

import sentencepiece
import torch
import transformers
from texts import PROSE, VARIED
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

CONFIGS = Path(__file__).resolve().parent / "tiny"


def save_random(folder, name, kind, changes=None, narrow=False, own_head=False, **options):
    settings = json.loads((CONFIGS / name / "config.json").read_text()) | (changes or {})
    torch.manual_seed(0)
    model = kind.from_config(transformers.AutoConfig.for_model(**settings))
    if own_head:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    # The usual start has small weights, no biases and plain norms, and would hide mistakes.
    for param in model.parameters():
        param.data = param.data + 0.5 * torch.randn_like(param) if param.ndim == 1 else 0.25 * torch.randn_like(param)
    for name, statistic in model.named_buffers():
        if ".running_" in name:
            statistic.data = 0.5 + torch.rand_like(statistic)
    model.to(torch.bfloat16 if narrow else torch.float32).save_pretrained(folder, **options)


def save_byte_pairs(folder, cut=None):
    """As GPT-2's, or with a pattern of its own for words and a start token, as Llama 3's."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=bool(cut)))
    steps = [pre_tokenizers.Split(Regex(cut), "isolated")] if cut else [pre_tokenizers.Digits(individual_digits=True)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, pre_tokenizers.ByteLevel(False, use_regex=not cut)])
    tokenizer.decoder = decoders.ByteLevel()
    if cut:
        start = processors.TemplateProcessing("<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), start])
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=390, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(VARIED, trainer)
    tokenizer.add_tokens(["house", "  "])
    tokenizer.save(str(folder / "tokenizer.json"))


def save_word_pieces(folder, lowercase=True):
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    trainer = trainers.WordPieceTrainer(vocab_size=400, special_tokens=special, limit_alphabet=150, show_progress=False)
    tokenizer.train_from_iterator(VARIED, trainer)
    tokenizer.save(str(folder / "tokenizer.json"))


def save_sentence_pieces(folder):
    with (folder / "spiece.model").open("wb") as file:
        ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(PROSE), model_writer=file, vocab_size=80, minloglevel=2, **ids
        )
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
    tokenizer = Tokenizer(models.Unigram([(pieces.id_to_piece(i), pieces.get_score(i)) for i in range(80)], 2))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.add_special_tokens(["<pad>", "</s>", "<unk>"])
    tokenizer.save(str(folder / "tokenizer.json"))
