#!/usr/bin/env bash
# The core under the sanitizers, the fuzzer, and on other CPUs under qemu-user. The fuzzer's run is short and seeded,
# unless $1 gives it a number of seconds to explore for.
# Run it from the project's root, with the test venv first on PATH. It installs Debian packages.
set -euo pipefail

packages=(clang libclang-rt-dev g++-aarch64-linux-gnu qemu-user)
dpkg -s "${packages[@]}" >/dev/null 2>&1 || { apt-get update -qq && apt-get install -y -qq "${packages[@]}" >/dev/null; }

build() {
  cmake -S . -B "build/$1" -G Ninja -DSPINGUARD_PYTHON=OFF -DSPINGUARD_NATIVE_TESTS=ON "${@:2}" --log-level=WARNING
  cmake --build "build/$1" -- --quiet
}

echo "== AddressSanitizer, UBSan and libFuzzer"
checks="-O2 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
build asan -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="$checks" -DSPINGUARD_FUZZ=ON
build/asan/tests/native/core_tests 200
if [ $# -gt 0 ]; then extent=(-max_total_time="$1"); else extent=(-seed=1 -runs=3500); fi
build/asan/tests/native/core_fuzz "${extent[@]}" -max_len=300 -len_control=0 -verbosity=0 \
  -print_final_stats=1 -artifact_prefix=build/

echo "== Past 2**32 symbols, and an x86-64 CPU without AVX2"
build release -DCMAKE_BUILD_TYPE=Release
build/release/tests/native/core_tests 1000 long
qemu-x86_64 -cpu core2duo build/release/tests/native/core_tests 200

echo "== Arm"
build arm -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm/tests/native/core_tests 200

# Python itself is not instrumented, so the sanitizer's runtime is preloaded.
python_tests_under() {
  local sanitizers=$1 runtime=$2 target=$PWD/build/python-$2
  rm -rf "$target"
  CXXFLAGS="-O1 -fsanitize=$sanitizers -fno-sanitize-recover=all" \
    pip install -q --no-deps --no-build-isolation --target "$target" -C cmake.build-type=None -C install.strip=false .
  ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 PYTHONPATH=$target \
    LD_PRELOAD="$(g++ -print-file-name="lib$runtime.so") $(g++ -print-file-name=libstdc++.so)" \
    setarch -R python -m pytest -q --capture=sys "${@:3}"
}

echo "== The bindings under AddressSanitizer and UBSan"
python_tests_under address,undefined asan tests/core/test_{config,entry_points,guard,pool,threads,vocabulary}.py

echo "== The thread tests under ThreadSanitizer"
python_tests_under thread tsan tests/core/test_threads.py
