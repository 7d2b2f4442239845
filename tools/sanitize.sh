#!/usr/bin/env bash
# Runs the C++ tests and some of the command under AddressSanitizer with UBSan, and then under ThreadSanitizer.
# To run only one of the two: tools/sanitize.sh address,undefined
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_packages "${build_packages[@]}" libclang-rt-22-dev
(($#)) || set -- address,undefined thread

# LLVM's libraries are not instrumented, so they would not undo what its headers poison. Some tests ask for more memory
# than there is, and one starts threads in a forked child.
export ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1
export TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1:die_after_fork=0
export UBSAN_OPTIONS=print_stacktrace=1

for sanitizers; do
  folder=$root/build-${sanitizers%%,*}
  cmake -S "$root" -B "$folder" --preset default -DAXLE_SANITIZE="$sanitizers" -DCMAKE_CXX_FLAGS_RELEASE=-O1 \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 >/dev/null
  targets=(traced_models {conformance,lower,runtime,trace,types}_test)
  # It replaces operator new, which ThreadSanitizer does not allow.
  [[ $sanitizers == thread ]] || targets+=(runtime_allocation_test)
  cmake --build "$folder" --parallel "$(nproc)" --target "${targets[@]}"
  run=(ctest --test-dir "$folder" --parallel "$(nproc)" --output-on-failure --no-tests=error)
  "${run[@]}" --label-regex cxx
  "${run[@]}" --tests-regex '^(lower\.filecheck|tools\.(checkpoint|flags)\.)'
done
