#!/usr/bin/env bash
# Tests the installed spinguard's extension in the Pi coding agent, on a scripted server and on llama-server.
# Needs micromamba. Arguments go to pytest in place of the default test file.
set -euo pipefail
home="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/pi"
export PATH="$home/node_modules/.bin:$home/node/bin:$PATH:$home/tmux/bin"

[ -x "$home/node/bin/node" ] || micromamba create -q -y -p "$home/node" -c conda-forge nodejs=24
[ -x "$home/node_modules/.bin/pi" ] || npm install --silent --prefix "$home" @earendil-works/pi-coding-agent@1.11.0
command -v tmux >/dev/null || micromamba create -q -y -p "$home/tmux" -c conda-forge tmux
bash .ci/hosts/llama.sh "${@:-tests/hosts/test_pi.py}"
