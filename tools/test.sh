#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Arguments go to ctest: tools/test.sh -R header
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_packages "${build_packages[@]}" g++-aarch64-linux-gnu qemu-user libopenblas0-pthread python3-torch
python_environment oracles 'numpy<2' sentencepiece==0.2.1 transformers==4.46.3
build all
ctest --test-dir "$root/build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
