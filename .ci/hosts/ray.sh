#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL on Ray Serve, with two replicas on loopback. Needs unshare and ip.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/ray"

[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q --no-compile 'ray[serve]' httptools prometheus_client uvicorn pytest hypothesis numpy
"$venv/bin/pip" install -q --no-deps --force-reinstall "${SPINGUARD_WHEEL:?name the wheel to test}"
# Ray listens on every address and looks for a cloud around it, so it gets a network that has only loopback.
unshare --map-root-user --net bash -c 'ip link set lo up && exec "$@"' - "$venv/bin/python" -m pytest -q tests/hosts/test_ray.py
