#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL on vLLM's real server and scheduler, without a GPU.
# Arguments go to pytest in place of the default test files.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/vllm"
unset PYTHONDONTWRITEBYTECODE # Each of vLLM's processes would compile it anew.

[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q --no-compile -r tests/hosts/rigs/vllm_replay/requirements.txt pytest hypothesis promql-parser
"$venv/bin/pip" install -q --no-compile --no-deps vllm==0.36.0 # Its dependencies would bring CUDA.
"$venv/bin/pip" install -q --no-deps --force-reinstall "${SPINGUARD_WHEEL:?name the wheel to test}"
[ $# -gt 0 ] || set -- tests/hosts/test_vllm{,_engine,_proxy,_frontends}.py
"$venv/bin/python" -m pytest -q "$@"
