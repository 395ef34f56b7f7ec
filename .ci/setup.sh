# Sourced from the root of the project, once it has a .venv. Builds the wheel, and installs it there with every tool.
export PATH=$PWD/.venv/bin:$PATH HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1
export HF_HUB_ETAG_TIMEOUT=600 # In seconds. httpcore2 2.19 overflows if the environment names more than 24 days.
pip install -q cmake ninja pybind11 scikit-build-core
rm -rf build/wheel
pip wheel -q --no-deps --no-build-isolation --wheel-dir build/wheel .
SPINGUARD_WHEEL=$(echo "$PWD"/build/wheel/*.whl)
export SPINGUARD_WHEEL
pip install -q "${SPINGUARD_WHEEL}[test,lint,bench]"
pip install -q --no-deps --force-reinstall "$SPINGUARD_WHEEL"
