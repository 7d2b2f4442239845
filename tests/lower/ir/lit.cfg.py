"""Runs the RUN lines of the .mlir files here. lit provides `config` and `lit_config`."""

# ruff: noqa: F821
import os
import platform

import lit.formats

config.name = "lower"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_exec_root = lit_config.params["output"]
config.environment["PATH"] = os.pathsep.join([lit_config.params["llvm"], os.environ["PATH"]])
config.available_features.add(platform.machine())
config.substitutions.append(("%dump", lit_config.params["axle"] + " dump --verify-each"))
