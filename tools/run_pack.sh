#!/usr/bin/env bash
# The command inside the archive of tools/pack.sh, where it is run.sh: tests the cuda target and prints its table.
set -euo pipefail
pack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export PATH=$pack/bin:$PATH LD_LIBRARY_PATH=$pack/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

usage="usage: run.sh [--rehearse] [--python=PYTHON] [tests] [sanitize] [table] [-- OPTIONS_OF_THE_TABLE]
With no step named, all run. --rehearse takes cuda-emulated for the GPU."
target=cuda
python=python3
steps=()
while (($#)); do
  argument=$1
  shift
  case $argument in
    --rehearse) target=cuda-emulated ;;
    --python=*) python=${argument#*=} ;;
    tests | sanitize | table) steps+=("$argument") ;;
    --) break ;;
    -h | --help) echo "$usage" && exit ;;
    *) echo "$usage" >&2 && exit 1 ;;
  esac
done
((${#steps[@]})) || steps=(tests sanitize table)
table_options=("$@")

# suite [LAUNCHER...]. Without a driver every test skips itself, and that is no pass.
suite() {
  "$@" conformance_test --gtest_filter="*/${target#cuda-}*" --gtest_brief=1 2>&1 | tee "$pack/tests.log" || return
  grep -Eq 'PASSED +\] [1-9]' "$pack/tests.log" && return
  echo "No test ran: $target needs a GPU, its driver and ptxas." >&2
  return 1
}

run_step() {
  case $1 in
    tests) suite ;;
    sanitize)
      if [[ $target != cuda ]]; then
        echo "Skipped: compute-sanitizer needs a GPU."
        return
      fi
      local tool
      for tool in memcheck racecheck; do
        suite compute-sanitizer --tool "$tool" --error-exitcode 1 || return
      done
      ;;
    table)
      "$python" "$pack/tools/bench/table.py" --axle="$pack/bin/axle" --target="$target" --gpu=sm_90a "${table_options[@]}"
      ;;
  esac
}

failed=()
for step in "${steps[@]}"; do
  echo "== $step on $target"
  run_step "$step" || failed+=("$step")
done
if ((${#failed[@]})); then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
