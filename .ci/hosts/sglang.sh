#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL on SGLang's real server and scheduler, with a tiny model on the CPU.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/sglang"
unset PYTHONDONTWRITEBYTECODE # Each of SGLang's processes would compile it anew.

[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q --no-compile --no-warn-conflicts -r tests/hosts/rigs/sglang_cpu/requirements.txt pytest hypothesis
"$venv/bin/pip" install -q --no-compile --no-deps sglang==1.0.1 # Its dependencies would bring CUDA.
"$venv/bin/pip" install -q --no-deps --force-reinstall "${SPINGUARD_WHEEL:?name the wheel to test}"
HF_HUB_DISABLE_TELEMETRY=1 "$venv/bin/python" -m pytest -q tests/hosts/test_sglang.py
