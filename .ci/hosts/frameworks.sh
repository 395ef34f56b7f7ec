#!/usr/bin/env bash
# Tests the wheel in $SPINGUARD_WHEEL in LangChain, Pydantic AI and the OpenAI Agents SDK, on a scripted server.
# Arguments go to pytest in place of the default test files.
set -euo pipefail
venv="${SPINGUARD_CACHE:-$HOME/.cache/spinguard}/frameworks"

[ -x "$venv/bin/pip" ] || python -m venv "$venv"
"$venv/bin/pip" install -q "${SPINGUARD_WHEEL:?name the wheel to test}[serve,langchain,pydantic-ai,openai-agents]" \
  langchain==1.7.1 langchain-openai langchain-anthropic 'pydantic-ai-slim[openai,anthropic]==2.85.0' \
  openai-agents==0.30.0 pytest hypothesis
"$venv/bin/pip" install -q --no-deps --force-reinstall "$SPINGUARD_WHEEL"
if [ $# -eq 0 ]; then
  mypy --python-executable "$venv/bin/python" python/spinguard/integrations/{langchain,pydantic_ai.py,openai_agents.py}
  set -- tests/hosts/test_frameworks.py tests/hosts/test_framework_idioms.py
fi
LANGSMITH_TRACING=false PYDANTIC_AI_NO_BANNER=1 "$venv/bin/python" -m pytest -q "$@"
