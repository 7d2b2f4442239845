#!/usr/bin/env bash
# Checks the format and lints all C, C++, Python and shell. clang-tidy needs generated headers, so this builds first.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_packages "${build_packages[@]}" clang-format-22 clang-tidy-22 git shellcheck
build all
cd "$root"

python_environment linters mypy==2.5.0 numpy==2.4.6 ruff==0.17.8
venv=$cache/linters

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

files '*.c' '*.cc' '*.h' | xargs -0 clang-format-22 --dry-run --Werror
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources
"$venv/bin/ruff" format --check --quiet
"$venv/bin/ruff" check --quiet
files '*.py' ':!tests' | xargs -0 "$venv/bin/mypy" --no-error-summary
files '*.c' '*.cc' | xargs -0 "$venv/bin/python" tools/tidy.py --build=build --cache="$cache/clang-tidy"
echo "Lint is clean."
