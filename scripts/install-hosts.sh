#!/usr/bin/env bash
# Installs the real agents, llama-server and Ollama under tests/hosts, for the end-to-end tests.
set -euo pipefail
cd "$(dirname "$0")/../tests/hosts"
export PATH="$PWD/node/bin:$PATH"

new_enough='const [major, minor] = process.versions.node.split(".").map(Number); process.exit(major * 100 + minor >= 2219 ? 0 : 1)'
if ! node -e "$new_enough" 2>/dev/null; then
    command -v micromamba >/dev/null || { echo "Pi needs Node 22.19 or newer. Install that, or micromamba." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$PWD/node" --channel conda-forge 'nodejs>=22.19'
    hash -r
fi
npm install --ignore-scripts --no-audit --no-fund

if [ ! -x llama/bin/llama-server ] && ! command -v llama-server >/dev/null; then
    command -v micromamba >/dev/null || { echo "The server tests need llama-server. Install that, or micromamba." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$PWD/llama" --channel conda-forge 'llama.cpp=*=cpu*'
fi

if [ ! -x ollama/bin/ollama ] && ! command -v ollama >/dev/null; then
    command -v micromamba >/dev/null || { echo "The server tests need Ollama. Install that, or micromamba." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$PWD/ollama" --channel conda-forge 'ollama=*=cpu*'
fi
