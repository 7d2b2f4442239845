"""Runs clang-tidy on source files, skipping those that passed before with the same text, headers, flags and checks."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"
# For files that no target compiles, such as the models that the axle command traces.
MODEL_FLAGS = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT}", *(f"-I{path}" for path in sorted(ROOT.glob("*/include")))]
# Most of a file's time goes into these, so they are parsed once. MLIR's headers load no faster than they parse.
COMMON_HEADERS = ["algorithm", "filesystem", "functional", "map", "memory", "ranges", "span", "variant", "vector"]
PRECOMPILED = {
    "tests": [*COMMON_HEADERS, "absl/status/statusor.h", "gmock/gmock.h"],
    **dict.fromkeys(["examples", "runtime", "tools", "trace"], COMMON_HEADERS),
}
# What a file must share with a precompiled header.
SHARED_FLAGS = ["-std=c++23", "-O0", "-fPIC", "-DGTEST_HAS_PTHREAD=1"]


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def portable(text: str) -> str:
    """The same for every checkout, wherever it lies."""
    return text.replace(str(ROOT), "")


def read_flags(build: Path) -> dict[Path, list[str]]:
    """Each compiled file's flags, less the output and the precompiled header, which only GCC can read."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(re.sub(r" -Winvalid-pch .*?cmake_pch\.hxx\S*", "", entry["command"]))
        flags[Path(entry["file"]).resolve()] = words[1 : words.index("-o")]
    return flags


def key_of(source: Path, flags: list[str], build: Path, settings: str) -> str:
    rule = subprocess.run(["clang-22", *flags, "-M", "-w", source], cwd=build, capture_output=True, text=True).stdout
    # A file that does not preprocess has no rule, and clang-tidy will say why.
    headers = [build / word for word in shlex.split(rule.replace("\\\n", ""))[1:]]
    digests = [digest_of(path) for path in [source, *headers]]
    return hashlib.sha256(portable("\0".join([settings, str(source), *flags, *digests])).encode()).hexdigest()


@functools.cache
def precompiled(headers: tuple[str, ...], build: Path) -> Path:
    text = build / f"tidy{len(headers)}.h"
    text.write_text("".join(f"#include <{header}>\n" for header in headers))
    flags = [*SHARED_FLAGS, "-w", "-fpch-instantiate-templates", "-x", "c++-header"]
    subprocess.run(["clang-22", *flags, text, "-o", text.with_suffix(".pch")], check=True)
    return text.with_suffix(".pch")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()
    build: Path = arguments.build.resolve()
    cache: Path = arguments.cache
    cache.mkdir(parents=True, exist_ok=True)
    known_flags = read_flags(build)
    settings = subprocess.check_output(["clang-22", "-dumpversion"], text=True) + digest_of(ROOT / ".clang-tidy")

    precompiling = threading.Lock()

    def passes(source: Path) -> bool:
        flags = known_flags.get(source, [*MODEL_FLAGS, "-std=c23" if source.suffix == ".c" else "-std=c++23"])
        stamp = cache / key_of(source, flags, build, settings)
        if stamp.exists():
            return True
        headers = PRECOMPILED.get(source.relative_to(ROOT).parts[0])
        if headers and "-std=c++23" in flags and not any("llvm" in flag for flag in flags):
            with precompiling:
                flags = [*flags, *SHARED_FLAGS, "-include-pch", str(precompiled(tuple(headers), build))]
        result = subprocess.run(
            [CLANG_TIDY, "--quiet", source, "--", *flags], cwd=build, capture_output=True, text=True
        )
        if result.returncode != 0:
            print(result.stdout + result.stderr, file=sys.stderr, flush=True)
            return False
        stamp.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, [source.resolve() for source in arguments.sources])).count(False)
    print(f"clang-tidy: {failures} of {len(arguments.sources)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
