#!/usr/bin/env bash
# Measures the installed proxy: beside nginx, with 10,000 streams, and behind a 30 MB request. Needs micromamba.
set -euo pipefail
home="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/nginx"
export SPINGUARD_NGINX="$home/bin/nginx"

[ -x "$SPINGUARD_NGINX" ] || micromamba create -q -y -p "$home" -c conda-forge nginx
python bench/proxy_load.py
python bench/proxy_load.py --streams 2000 --rounds 1 --cost-only
python bench/proxy_live.py
python bench/proxy_stall.py
