#!/usr/bin/env bash
# Packs the conformance tests and the benchmarks, with a statically linked compiler, for a GPU machine that has no LLVM
# and no network. The archive is build/axle-gpu.tar.xz; in it, run.sh is the one command.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

if (($# > 1)) || [[ ${1---no-ptxas} != --no-ptxas ]]; then
  echo "usage: tools/pack.sh [--no-ptxas]" >&2
  exit 1
fi
most_bytes=$((50 << 20))
# Beside build/, so that ccache serves most of it.
tree=$root/build-static
pack=$tree/axle-gpu
archive=$root/build/axle-gpu.tar.xz

install_packages "${build_packages[@]}" xz-utils
# Unlike a RUNPATH, an RPATH also finds the libraries that libraries need.
# shellcheck disable=SC2016
cmake -S "$root" --preset default -B "$tree" -DAXLE_STATIC_LLVM=ON '-DCMAKE_BUILD_RPATH=$ORIGIN/../lib' \
  "-DCMAKE_EXE_LINKER_FLAGS=-B$(llvm-config-22 --bindir) -fuse-ld=lld -s -Wl,--as-needed,--gc-sections,--disable-new-dtags" \
  >/dev/null
cmake --build "$tree" --parallel "$(nproc)" --target axle conformance_test >&2

rm -rf "$pack" "$archive"
mkdir -p "$pack"/{bin,examples,lib,tools/bench} "$root/build"
cp "$tree"/bin/{axle,conformance_test} "$pack/bin"
cp "$tree/lib/libaxle_runtime.a" "$pack/lib"
cp -RL "$tree/include" "$pack"
cp "$root"/tools/bench/*.{cc,py} "$pack/tools/bench"
cp -R "$root/examples/models" "$pack/examples"
cp "$root/tools/run_pack.sh" "$pack/run.sh"
# The C library must be the machine's own. Our C++ library also serves the models that an older compiler builds there.
ldd "$pack"/bin/* | awk '$2 == "=>" && $1 !~ /^lib(c|m)\.so/ { print $3 }' | sort -u |
  xargs --no-run-if-empty cp -L -t "$pack/lib"
strip "$pack"/lib/*.so*
if (($# == 0)) && ptxas=$(command -v ptxas); then
  cp -L "$ptxas" "$pack/bin"
else
  echo "The pack has no ptxas, so the GPU machine needs one on its PATH." >&2
fi

# The dictionary spans both programs, which are mostly the same LLVM.
tar -C "$tree" --sort=name -c axle-gpu | xz --x86 --lzma2=preset=3,dict=128MiB >"$archive.part"
bytes=$(stat -c %s "$archive.part")
if ((bytes >= most_bytes)); then
  rm "$archive.part"
  echo "The pack takes $((bytes >> 20)) MiB, and must stay under $((most_bytes >> 20)); try --no-ptxas." >&2
  exit 1
fi
mv "$archive.part" "$archive"
echo "$archive: $((bytes >> 20)) MiB. On the GPU machine: tar xf axle-gpu.tar.xz && axle-gpu/run.sh"
