#!/usr/bin/env bash
# Tests this checkout on real hosts, and says which failed. Usage: .ci/hosts.sh [NAME...], for .ci/hosts/NAME.sh
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- clients datasets frameworks litellm llama pi ray sglang transformers vllm

[ -d .venv ] || python3 -m venv .venv
source .ci/setup.sh
failed=()
for host; do
  printf '\n== %s (at %d s)\n' "$host" "$SECONDS"
  bash ".ci/hosts/$host.sh" || failed+=("$host")
done
[ ${#failed[@]} -eq 0 ] || { echo "Failed: ${failed[*]}" >&2; exit 1; }
