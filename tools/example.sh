#!/usr/bin/env bash
# Fetches a model, compiles an example application for it and runs that.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

declare -A usual_models=(
  [complete]=openai-community/gpt2
  [chat]=HuggingFaceTB/SmolLM2-135M-Instruct
  [rank]=sentence-transformers/all-MiniLM-L6-v2
  [translate]=google-t5/t5-small
  [train]=$root/examples/models/small_gpt
)

usage() {
  cat <<END
usage: tools/example.sh EXAMPLE [--model=HUB_NAME_OR_FOLDER] [--target=TARGET] [--precision=f32|bf16|f16|int8]
                        [--set=KEY=VALUE,...] [ARGUMENT...]

  complete PROMPT     continues a text              ${usual_models[complete]}
  chat [MESSAGE]      answers messages              ${usual_models[chat]}
  rank QUERY [FILE]   ranks lines against a query   ${usual_models[rank]}
  translate [FILE]    translates lines of English   ${usual_models[translate]}
  train TEXT FOLDER   trains a GPT on a text        a small new one; --model=${usual_models[complete]} fine-tunes

mpirun -n N tools/example.sh train ... shares each batch among N processes.
tools/example.sh EXAMPLE --help lists an example's own options.
END
}

example=${1:---}
if [[ $example == -h || $example == --help ]]; then
  usage
  exit
elif [[ -z ${usual_models[$example]-} ]]; then
  usage >&2
  exit 1
fi
shift

model=${usual_models[$example]}
target=cpu
precision=f32
settings=
arguments=()
while (($#)); do
  case $1 in
    --model | --target | --precision | --set) set -- "$1=${2-}" "${@:3}" && continue ;;
    --model=*) model=${1#*=} ;;
    --target=*) target=${1#*=} ;;
    --precision=*) precision=${1#*=} ;;
    --set=*) settings+=${settings:+,}${1#*=} ;;
    *) arguments+=("$1") ;;
  esac
  shift
done

if [[ $example == train && -n $settings ]]; then
  echo "train takes no --set, since its result carries the config: copy ${usual_models[train]}," \
    "edit config.json there, and give --model=THAT_FOLDER" >&2
  exit 1
fi
program=$example
if [[ $example == train && -v OMPI_COMM_WORLD_SIZE ]]; then
  program=train_sharded
fi
# The ranks of a job take turns, and all but the first find the work done.
exec {lock}<"$root/tools/example.sh"
flock "$lock"
if [[ -d $model ]]; then
  checkpoint=$(realpath -- "$model")
else
  python_environment hub huggingface_hub==2.9.0
  checkpoint=$("$cache/hub/bin/python" "$root/tools/fetch.py" "$model")
fi
# Training can start from no weights, but only where the user has left them out.
if [[ ! -f $checkpoint/config.json ]] ||
  ! { [[ $example == train && -d $model ]] || compgen -G "$(printf %q "$checkpoint")/*.safetensors" >/dev/null; }; then
  echo "$model is not a checkpoint: it needs a config.json, and weights as safetensors" >&2
  exit 1
fi

build axle </dev/null
folder=$root/build/apps
cmake -S "$root/examples/apps" -B "$folder" -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$root/build" \
  -U '*_checkpoint' -D"${example}_checkpoint=$checkpoint" -DAXLE_APPS_TARGET="$target" -DAXLE_APPS_SET="$settings" \
  -DAXLE_APPS_PRECISION="$precision" >/dev/null
cmake --build "$folder" --parallel "$(nproc)" --target "$program" >&2 </dev/null
flock --unlock "$lock"
exec "$folder/$program" "$checkpoint" "${arguments[@]}"
