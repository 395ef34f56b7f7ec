#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL with pandas and Hugging Face datasets. No data set is downloaded.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/datasets"

[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q --no-compile datasets pandas pytest "${SPINGUARD_WHEEL:?name the wheel to test}"
"$venv/bin/pip" install -q --no-deps --force-reinstall "$SPINGUARD_WHEEL"
HF_HUB_OFFLINE=1 "$venv/bin/python" -m pytest -q tests/hosts/test_datasets.py
