#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL on Ray Serve, with two replicas on loopback.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/ray"

[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q --no-compile 'ray[serve]' httptools prometheus_client uvicorn pytest hypothesis numpy
"$venv/bin/pip" install -q --no-deps --force-reinstall "${SPINGUARD_WHEEL:?name the wheel to test}"
"$venv/bin/python" -m pytest -q tests/hosts/test_ray.py
