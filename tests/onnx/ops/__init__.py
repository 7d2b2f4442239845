"""ONNX's ops as formulas on Values. Importing this registers them all."""

from . import elementwise, indexing, layers, loops, quantised, reductions, sampling, shapes, signals, windows

__all__ = "elementwise indexing layers loops quantised reductions sampling shapes signals windows".split()  # noqa: SIM905
