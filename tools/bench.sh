#!/usr/bin/env bash
# Builds the command and prints the speed table. The peers come from python3, from --python=PYTHON, or with
# --install-peers from an environment of our own. Other options go to bench/table.py; see --help.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

python=python3
options=()
for argument in "$@"; do
  case $argument in
    --python=*) python=${argument#*=} ;;
    --install-peers)
      python_environment peers jax numpy onnx onnxruntime setuptools torch
      python=$cache/peers/bin/python
      ;;
    *) options+=("$argument") ;;
  esac
done
if ! "$python" -c 'import numpy' 2>/dev/null; then
  echo "$python lacks NumPy; give --python=PYTHON with the peers installed, or --install-peers" >&2
  exit 1
fi

build axle
exec "$python" "$root/tools/bench/table.py" --axle="$root/build/bin/axle" "${options[@]}"
