#!/usr/bin/env bash
# Installs a wheel, and then this repository's git URL, into clean environments elsewhere, and uses each as a user would.
# Needs `python3 run.py setup` first. The git URL holds only what is committed.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))'; }

"$root/.venv/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$work" "$root"
cp -r "$root/examples/memory" "$work/notes"
routes=("$work"/memhint-*.whl)
if git -C "$root" rev-parse HEAD >/dev/null 2>&1; then routes+=("git+file://$root"); else echo "No git history: that route is left out."; fi
cd "$work"

for route in "${routes[@]}"; do
    rm -rf env user
    python3 -m venv env
    # The compiled binding is copied in, so that llama.cpp is not built again.
    cp -r "$(packages "$root/.venv")"/llama_cpp* "$(packages env)"
    env/bin/pip install --quiet --disable-pip-version-check "$route"
    memhint() { env -u MEMHINT_HOME -u PI_CODING_AGENT_DIR -u CLAUDE_CONFIG_DIR -u CODEX_HOME -u OPENCODE_CONFIG_DIR -u XDG_CONFIG_HOME HOME="$work/user" MEMHINT_MODELS="$work/models" env/bin/memhint "$@"; }

    memhint --version
    for host in pi claude-code codex opencode; do memhint install $host --memory notes --judge none >/dev/null; done
    memhint rank "a webhook is retried, and the customer is charged twice" --json >ranking.json
    grep -q '"hint": "<memhint>.*webhook-idempotency.md' ranking.json
    grep -q '"warnings": \[\]' ranking.json
    extension="$(sed -n 's|.*"extension": "file://\(.*\)".*|\1|p' user/.pi/agent/extensions/memhint.js)"
    [[ -f "$extension" && "$extension" == "$(cd env && pwd -P)"/* ]]
    diff <(cd "$root/ranker/hosts" && find . -type f ! -name '*.py*' | sort) <(cd "${extension%/*}" && find . -type f ! -name '*.py*' | sort)
    memhint replay --html page.html >/dev/null 2>&1
    echo "ok: $route"
done
