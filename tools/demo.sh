#!/usr/bin/env bash
# Installs what is missing, builds Axle, trains a small GPT on a text file and lets it write.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

if (($# > 1)) || [[ ${1-} == -h || ${1-} == --help ]]; then
  echo "usage: tools/demo.sh [TEXT_FILE]" >&2
  exit $(($# > 1))
fi
run=$root/build/demo
text=${1-$root/build/licences.txt}
if (($# == 0)); then
  mkdir -p "$root/build"
  cat /usr/share/common-licenses/{Apache-2.0,Artistic,GFDL-1.3,GPL-2,GPL-3,LGPL-2.1,MPL-1.1,MPL-2.0} |
    tr -s ' *_\n-' >"$text"
# The example says this too, but only after a long first build.
elif [[ ! -r $text || -d $text ]]; then
  echo "cannot read $text; give a text file: tools/demo.sh TEXT_FILE" >&2
  exit 1
fi

# Each demo starts afresh.
rm -rf "$run"
printf 'This runs: tools/example.sh train %q %q\n' "$text" "$run" >&2
exec "$root/tools/example.sh" train -- "$text" "$run"
