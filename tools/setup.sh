# What the other scripts share: installing what is missing, and building. Source it from bash.
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/axle

build_packages=(
  ccache clang-22 libabsl-dev libcli11-dev libgmock-dev libgtest-dev libmlir-22-dev libopenmpi-dev libpcre2-dev
  libsentencepiece-dev libutf8proc-dev libzstd-dev lld-22 llvm-22-dev llvm-22-tools make mlir-22-tools ninja-build
  nlohmann-json3-dev openmpi-bin pkgconf python3 zlib1g-dev
)

# install_packages PACKAGE... installs those that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so install the equivalents of these yourself: $*" >&2
    return
  fi
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing missing packages: ${missing[*]}" >&2
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "That needs root, and there is no sudo. As root, run: apt-get update && apt-get install ${missing[*]}" >&2
      exit 1
    fi
    sudo=(sudo)
  fi
  # One unreachable third-party source fails the update, yet Debian's own lists are then fresh.
  "${sudo[@]}" apt-get -qq update >&2 || true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "${missing[@]}" >&2
}

# python_environment NAME REQUIREMENT... makes $cache/NAME a virtual environment with those packages.
python_environment() {
  local venv=$cache/$1
  shift
  [[ $(cat "$venv/installed" 2>/dev/null) != "$*" ]] || return 0
  install_packages python3-venv
  echo "Installing $* into $venv" >&2
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@" >&2
  echo "$*" >"$venv/installed"
}

# build [TARGET...] builds them in build/, or everything. Progress goes to stderr.
build() {
  install_packages "${build_packages[@]}"
  cmake -S "$root" --preset default >/dev/null
  cmake --build "$root/build" --parallel "$(nproc)" --target "${@:-all}" >&2
}
