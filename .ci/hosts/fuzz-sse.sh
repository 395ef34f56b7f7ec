#!/usr/bin/env bash
# Fuzzes the event-stream reading of the wheel in $SPINGUARD_WHEEL. By default it is a short, seeded run, so that a
# commit always gets the same verdict. With a number of seconds it explores, and keeps what it finds for the next time.
set -euo pipefail
home="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/fuzz-sse"

[ -x "$home/venv/bin/pip" ] || python -m venv "$home/venv"
"$home/venv/bin/pip" install -q --no-compile atheris
"$home/venv/bin/pip" install -q --no-deps --force-reinstall "${SPINGUARD_WHEEL:?name the wheel to test}"
mkdir -p "$home/corpus"
if [ $# -gt 0 ]; then extent=(-max_total_time="$1" "$home/corpus"); else extent=(-seed=1 -runs=12000); fi
PYTHONHASHSEED=0 "$home/venv/bin/python" fuzz/sse.py -verbosity=0 -print_final_stats=1 -artifact_prefix="$home/" "${extent[@]}"
