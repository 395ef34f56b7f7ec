#!/usr/bin/env bash
# Builds the last commit's sdist, and from it manylinux wheels, into wheelhouse/. Then installs each as a user would.
# Usage: .ci/install.sh [oldest] [newest] [free-threaded]    (default: all; needs Linux x86-64 and micromamba)
set -euo pipefail
repository=$(git rev-parse --show-toplevel)
cache="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
declare -A python_spec=([oldest]="python=3.10" [newest]="python=3.15" [free-threaded]="python-freethreading")
[ $# -gt 0 ] || set -- oldest newest free-threaded

conda_env() { # NAME PACKAGE...
  [ -d "$cache/$1/bin" ] || micromamba create -qy -p "$cache/$1" -c conda-forge "${@:2}"
}

use() { # PYTHON REQUIREMENT: installs it in a new environment, and does what a new user does first.
  echo "== install $2"
  rm -rf user
  "$1" -m venv user
  user/bin/pip install -q "$2"
  user/bin/python source/.ci/first_use.py
}

cd "$work"
git clone -q "$repository" source
conda_env toolchain gxx_linux-64=12 sysroot_linux-64=2.17 patchelf
python3 -m venv tools
tools/bin/pip install -q auditwheel build wheel
tools/bin/python -m build -q --sdist --outdir . source
sdist=$(echo "$work"/spinguard-*.tar.gz)
mkdir -p "$repository/wheelhouse"
cp "$sdist" "$repository/wheelhouse"

for name; do
  conda_env "python-$name" "${python_spec[$name]:?is not oldest, newest or free-threaded}"
  python="$cache/python-$name/bin/python"
  echo "== $name: $("$python" -VV)"

  # The compiler's own libstdc++ is newer than manylinux allows, so what the module uses of it is linked in.
  CXX="$cache/toolchain/bin/x86_64-conda-linux-gnu-g++" \
    LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL -Wl,--gc-sections" \
    "$python" -m pip wheel -q --no-deps --no-cache-dir -w "built-$name" "$sdist"
  # It also writes its own folder into the module as an RPATH, which users' machines must not search.
  tools/bin/wheel unpack -d "unpacked-$name" "built-$name"/*.whl
  "$cache/toolchain/bin/patchelf" --remove-rpath "unpacked-$name"/*/spinguard/_core.*.so
  rm "built-$name"/*.whl
  tools/bin/wheel pack -d "built-$name" "unpacked-$name"/*
  PATH="$cache/toolchain/bin:$PATH" tools/bin/auditwheel repair --plat manylinux_2_17_x86_64 -w "$name" "built-$name"/*.whl
  wheel=$(echo "$work/$name"/*.whl)
  size=$(stat -c %s "$wheel")
  echo "${wheel##*/}: $size bytes"
  # .ci/run holds the plain wheel to 600 KB. This one also has a part of libstdc++.
  [ "$size" -lt 650000 ] || { echo "the wheel must be under 650 KB" >&2; exit 1; }
  cp "$wheel" "$repository/wheelhouse"

  if [ "$name" != free-threaded ]; then
    use "$python" "$sdist"
    use "$python" "git+file://$work/source"
  fi
  use "$python" "$wheel"
  user/bin/python source/bench/import_time.py

  if [ "$name" = free-threaded ]; then
    user/bin/python -c 'import sys, spinguard; assert not sys._is_gil_enabled()'
    user/bin/pip install -q pytest hypothesis
    (cd source && "$work/user/bin/python" -m pytest -q tests/core)
  else
    user/bin/pip install -q "${wheel}[test]"
    (cd source && "$work/user/bin/python" -m pytest -q)
  fi
done
