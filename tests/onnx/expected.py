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
OUT_OF_SCOPE = {}

# The cases that fail, by the difference that docs/numerics.md describes.
DIFFERENCES = {}
