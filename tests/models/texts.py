"""Text that is hard to tokenise, and the comparison of our tokenizers with `tokenizers` on it."""

import json
import random
import subprocess

import tokenizers
from harness import BUILD

PROSE = [
    "The house is wonderful.",
    "Where is the nearest railway station, and when does the last train leave?",
    "The lighthouse keeper had not seen a ship for 41 days, so he didn't trust his eyes when the fog lifted.",
    "My sister bakes bread with rye flour, salt and a little honey.",
    "Interest rates rose by 0.25% on Tuesday, and shares in the banks fell.",
    "A kitten is asleep on the warm roof of our car.",
]
VARIED = [
    *PROSE,
    "I'll've  two   spaces,\ttabs\r\nand 'QUOTES' THAT'S 1234567 ½ ² ٣٤ Ⅻ",
    "Größe naïve café Ångström İstanbul ǅ ΟΔΥΣΣΕΥΣ ὁδός Привет, мир!",
    "名前は何ですか。 漢字とカタカナ 한국어 문장 𠀀𠮷",
    "مرحبا بالعالم שָׁלוֹם हिन्दी भाषा ภาษาไทย",
    "👍🏽 👩‍👩‍👧 🇳🇴 ❤️ ∑x² ≠ €5 — “so” … ﬁn \uff26\uff55ll",
    "e\u0301 n\u0303 no\u00a0break zero\u200bwidth soft\u00adhyphen wide\u3000space line\u2028end \ufffd \x07",
    "for (int i = 0; i < n; ++i) { a[i] ^= b[i] | ~c; }  // a_b@c.d #1 $2 `x` \\",
    "a<|endoftext|>b <|im_start|>user [SEP] [MASK]. <extra_id_1> x</s> <|im_",
    "antidisestablishmentarianism" * 5,
]
EDGES = ["", " ", "\n\n", " leading", "trailing  ", "a\0b"]
RUNS = ["=" * 3000 + " " * 70 + "ab" * 30000]


def mixtures(count):
    """Pieces of the varied texts, cut anywhere and joined."""
    chooser = random.Random(0)

    def piece():
        text = chooser.choice(VARIED)
        start = chooser.randrange(len(text))
        return text[start : start + chooser.randint(1, 12)]

    return ["".join(piece() for _ in range(6)) for _ in range(count)]


def reference(checkpoint):
    tokenizer = tokenizers.Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def assert_same_tokens(case, checkpoint, texts, decodes=True):
    def ours(*flags):
        command = [BUILD / "tests/models/tokenize", checkpoint, *flags]
        return json.loads(subprocess.check_output(command, input=json.dumps(texts).encode()))

    tokenizer = reference(checkpoint)
    expected = [tokenizer.encode(text).ids for text in texts]
    case.assertEqual([text for text, a, b in zip(texts, ours(), expected, strict=True) if a != b], [])
    if decodes:
        case.assertEqual(ours("--decode"), tokenizer.decode_batch(expected))
