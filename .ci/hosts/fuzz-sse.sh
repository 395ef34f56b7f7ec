#!/usr/bin/env bash
# Fuzzes the event-stream reading of the wheel in $SPINGUARD_WHEEL, for $1 seconds (by default 20).
set -euo pipefail
home="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/fuzz-sse"

[ -x "$home/venv/bin/pip" ] || python -m venv "$home/venv"
"$home/venv/bin/pip" install -q --no-compile atheris
"$home/venv/bin/pip" install -q --no-deps --force-reinstall "${SPINGUARD_WHEEL:?name the wheel to test}"
mkdir -p "$home/corpus"
"$home/venv/bin/python" fuzz/sse.py -max_total_time="${1:-20}" -verbosity=0 -print_final_stats=1 \
  -artifact_prefix="$home/" "$home/corpus"
