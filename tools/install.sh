#!/usr/bin/env bash
# Installs what is missing, builds Axle and installs it into a folder.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

if (($# != 1)) || [[ -z $1 || $1 == -* ]]; then
  echo "usage: tools/install.sh PREFIX, such as ~/.local" >&2
  [[ ${1-} == -h || ${1-} == --help ]]
  exit
fi
prefix=$(realpath --canonicalize-missing -- "$1")
# Before a long build, and not after it.
if ! mkdir -p "$prefix" || [[ ! -w $prefix ]]; then
  echo "cannot write to $prefix; give a folder of your own, such as ~/.local" >&2
  exit 1
fi

build axle
cmake --install "$root/build" --prefix "$prefix" >/dev/null
echo "Installed $prefix/bin/axle. The tutorial is $prefix/share/doc/axle/docs/tutorial.md." >&2
