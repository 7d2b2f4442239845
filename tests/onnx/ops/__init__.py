"""ONNX's ops as formulas on Values. Importing this registers them all."""

import importlib
import pkgutil

for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(module.name)
