#!/usr/bin/env bash
# Checks the format and lints all C, C++, Python and shell. clang-tidy needs generated headers, so this builds first.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_packages "${build_packages[@]}" clang-format-22 clang-tidy-22 git python3-venv shellcheck
build all
cd "$root"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/axle
linters=(mypy==2.5.0 numpy==2.4.6 ruff==0.17.8)
venv=$cache/linters
if [[ $(cat "$venv/installed" 2>/dev/null) != "${linters[*]}" ]]; then
  echo "Installing ${linters[*]} into $venv" >&2
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "${linters[@]}"
  echo "${linters[*]}" >"$venv/installed"
fi

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

files '*.c' '*.cc' '*.h' | xargs -0 clang-format-22 --dry-run --Werror
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources
"$venv/bin/ruff" format --check --quiet
"$venv/bin/ruff" check --quiet
files '*.py' ':!tests' | xargs -0 "$venv/bin/mypy" --no-error-summary
files '*.c' '*.cc' | xargs -0 "$venv/bin/python" tools/tidy.py --build=build --cache="$cache/clang-tidy"
echo "Lint is clean."
