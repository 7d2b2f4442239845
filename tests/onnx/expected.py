"""What the node tests of onnx 1.24.0 give. Every case that this file does not account for must pass."""

CASES = 2228

# The ops that have no formula, by the reason.
UNSUPPORTED = {
    "shapes that depend on the data": ["Compress", "NonMaxSuppression", "NonZero", "Unique"],
    "sequences and optionals": ["OptionalGetElement", "OptionalHasElement", "SequenceConstruct", "SequenceEmpty"],
    "NumPy's random numbers": ["Bernoulli", "RandomUniformLike"],
    "image files": ["ImageDecoder"],
    "reading one type's bits as another's": ["BitCast", "DequantizePacked"],
}

# How many cases are out of scope for each reason.
OUT_OF_SCOPE = {
    "floats of 8 or 4 bits": 96,
    "int16, or uint16 and wider": 89,
    "integers of 4 or 2 bits": 68,
    "sequences and optionals": 34,
    "shapes that depend on the data": 27,
    "strings": 26,
    "reading one type's bits as another's": 13,
    "NumPy's random numbers": 10,
    "image files": 9,
}

# The cases whose numbers may be off, by the reason.
DIFFERENCES = {
    "log(1 + tiny) is 0": [
        "logsoftmax_small_log_probability_float16_*_expanded*",
        "logsoftmax_small_log_probability_float[36]*",
        "sce_small_loss_float[36]*",
    ],
    "the expected zeros hold rounding errors": ["dft_inverse", "dft_inverse_opset19"],
    "f16 is rounded at other places": ["attention_4d_causal_fp16_expanded"],
    "the reference target keeps a tie that f32 rounds away": [
        "dynamicquantizelinear",
        "dynamicquantizelinear_expanded",
    ],
}
