#!/usr/bin/env bash
# The linters and the type checker. Run it from the project's root, with the extras test and lint installed.
set -euo pipefail

ruff check .
ruff format --check .
mypy
lint-imports --no-cache
python -m mypy.stubtest spinguard._core
git ls-files '*.cpp' '*.hpp' | xargs clang-format --dry-run -Werror

includes=$(python -m pybind11 --includes | sed 's/-I/-isystem /g')
# shellcheck disable=SC2086
git ls-files 'cpp/*.cpp' | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- -std=c++20 -Wall -Wextra $includes
