#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Arguments go to ctest: tools/test.sh -R header
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_packages "${build_packages[@]}" chromium-headless-shell graphviz g++-aarch64-linux-gnu libclang-rt-22-dev qemu-user
python_environment oracles numpy==2.4.6 onnx==1.24.0 sentencepiece==0.2.3 torch==2.16.0 transformers==5.27.1
build all
ctest --test-dir "$root/build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
