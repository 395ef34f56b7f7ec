#!/usr/bin/env bash
# Checks the table of docs/clients.md, and a tool loop in opencode, with the wheel in $SPINGUARD_WHEEL as the proxy.
# Needs micromamba.
set -euo pipefail
cache="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}"
export PATH="$cache/opencode/node_modules/.bin:$cache/pi/node_modules/.bin:$cache/pi/node/bin:$PATH"

[ -x "$cache/pi/node/bin/node" ] || micromamba create -q -y -p "$cache/pi/node" -c conda-forge nodejs=24
[ -x "$cache/pi/node_modules/.bin/pi" ] || npm install --silent --prefix "$cache/pi" @earendil-works/pi-coding-agent@1.11.0
[ -x "$cache/opencode/node_modules/.bin/opencode" ] || npm install --silent --prefix "$cache/opencode" opencode-ai@1.19.5
bash .ci/hosts/frameworks.sh tests/hosts/test_clients.py -k "not LiteLLM"
bash .ci/hosts/litellm.sh tests/hosts/test_clients.py -k LiteLLM
