#!/usr/bin/env bash
# Tests the installed spinguard on llama-server with SmolLM2, through both SDKs and the proxy. Needs micromamba.
# Arguments go to pytest in place of the default test files.
set -euo pipefail
home="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/llama"
export SPINGUARD_LLAMA_SERVER="$home/llama/bin/llama-server" SPINGUARD_GGUF="$home/smol.gguf"

[ -x "$SPINGUARD_LLAMA_SERVER" ] || micromamba create -q -y -p "$home/llama" -c conda-forge 'llama.cpp=*=cpu*'
if [ ! -f "$SPINGUARD_GGUF" ]; then
  python -m venv "$home/convert"
  "$home/convert/bin/pip" install -q --no-compile gguf huggingface_hub safetensors
  HF_HUB_DISABLE_TELEMETRY=1 "$home/convert/bin/python" tests/hosts/rigs/smol_gguf.py "$SPINGUARD_GGUF.part"
  mv "$SPINGUARD_GGUF.part" "$SPINGUARD_GGUF"
fi
[ $# -gt 0 ] || set -- tests/hosts/test_llama{,_resume}.py
python -m pytest -q -s "$@"
