#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL in LiteLLM's gateway and with its SDK, on a scripted server.
# Arguments go to pytest in place of the default test file.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/litellm"

[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q "${SPINGUARD_WHEEL:?name the wheel to test}[serve,litellm]" litellm==1.108.36 pytest hypothesis
"$venv/bin/pip" install -q --no-deps --force-reinstall "$SPINGUARD_WHEEL"
export LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True
"$venv/bin/python" -m pytest -q "${@:-tests/hosts/test_litellm.py}"
