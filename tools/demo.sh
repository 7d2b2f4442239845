#!/usr/bin/env bash
# Installs what is missing, builds the bigram example and runs it on a text file.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

if (($# > 1)) || [[ ${1-} == -h || ${1-} == --help ]]; then
  echo "usage: tools/demo.sh [TEXT_FILE]" >&2
  exit $(($# > 1))
fi
text=${1-/usr/share/common-licenses/GPL-3}
# The example says this too, but only after a long first build.
if [[ ! -r $text ]]; then
  echo "cannot read $text; give a text file: tools/demo.sh TEXT_FILE" >&2
  exit 1
fi

build bigram_demo
exec "$root/build/bin/bigram_demo" "$text"
