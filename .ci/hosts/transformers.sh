#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL on transformers, with SmolLM2, whisper-tiny, SmolVLM and real tokenizers.
# Arguments go to pytest in place of the default test files.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/transformers"

command -v espeak-ng >/dev/null || { apt-get update -q && apt-get install -q -y espeak-ng; }
[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q --no-compile torch==2.13.0 transformers==5.27.1 sentencepiece protobuf pillow num2words \
  soundfile pytest hypothesis "${SPINGUARD_WHEEL:?name the wheel to test}"
"$venv/bin/pip" install -q --no-deps --force-reinstall "$SPINGUARD_WHEEL"
[ $# -gt 0 ] || set -- tests/hosts/test_tokenizers.py tests/hosts/test_transformers.py tests/hosts/test_transformers_media.py
HF_HUB_DISABLE_TELEMETRY=1 "$venv/bin/python" -m pytest -q "$@"
