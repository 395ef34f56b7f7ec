#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL on transformers, with SmolLM2 and real tokenizers.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/transformers"

[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q --no-compile torch==2.13.0 transformers==5.27.1 sentencepiece protobuf pytest hypothesis
"$venv/bin/pip" install -q --no-deps --force-reinstall "${SPINGUARD_WHEEL:?name the wheel to test}"
HF_HUB_DISABLE_TELEMETRY=1 "$venv/bin/python" -m pytest -q tests/hosts/test_tokenizers.py tests/hosts/test_transformers.py
