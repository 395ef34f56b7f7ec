#!/usr/bin/env bash
# Tests the installed spinguard's proxy between the Pi coding agent and llama-server. Needs micromamba.
set -euo pipefail
home="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/pi"
export PATH="$home/node_modules/.bin:$home/node/bin:$PATH"

[ -x "$home/node/bin/node" ] || micromamba create -q -y -p "$home/node" -c conda-forge nodejs=24
[ -x "$home/node_modules/.bin/pi" ] || npm install --silent --prefix "$home" @earendil-works/pi-coding-agent@1.11.0
.ci/hosts/llama.sh tests/hosts/test_pi.py
