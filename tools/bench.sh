#!/usr/bin/env bash
# Builds the command and prints the speed table. The peers come from python3, from --python=PYTHON, or with
# --install-peers from an environment of our own. With --hub the rows are whole models from the Hugging Face hub.
# With --sweep they are random cases of each op, and with --scaling the messages of sharded training.
# Other options go to the table; see --help.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

python=python3
table=table.py
options=()
for argument in "$@"; do
  case $argument in
    --python=*) python=${argument#*=} ;;
    --hub) table=hub_table.py ;;
    --sweep) table=sweep.py ;;
    --scaling) table=scaling.py ;;
    --install-peers)
      python_environment peers ctranslate2 gguf jax llama-cpp-python numpy onnx onnxruntime setuptools torch transformers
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
PYTHONPATH=$root/tools${PYTHONPATH:+:$PYTHONPATH} exec "$python" "$root/tools/bench/$table" --axle="$root/build/bin/axle" "${options[@]}"
