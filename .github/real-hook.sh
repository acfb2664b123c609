#!/usr/bin/env bash
# Gives the example's first message to Claude Code's hook, with the real embedder, and expects the right note.
set -euo pipefail
cd "$(dirname "$0")/.."
programs=.venv/bin
[ -d $programs ] || programs=.venv/Scripts
MEMHINT_HOME=$("$programs/python" -c 'import tempfile; print(tempfile.mkdtemp())')
export MEMHINT_HOME
trap 'rm -rf "$MEMHINT_HOME"' EXIT

"$programs/memhint" config set judge none
"$programs/memhint" config set deadline_cold 60 # a shared runner is slow, and a hang still fails
"$programs/memhint" models pull
"$programs/memhint" index --memory examples/memory

reply=$("$programs/python" - <<'EVENT' | "$programs/memhint" hook claude-code --memory examples/memory
import json, pathlib
prompt = pathlib.Path("examples/first-message.txt").read_text(encoding="utf-8")
print(json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": str(pathlib.Path.cwd()), "prompt": prompt}))
EVENT
)
echo "$reply"
# A hook always exits with 0. It tells the user of a problem, such as an embedder that did not load, in systemMessage.
[[ $reply == *webhook-idempotency.md* && $reply != *systemMessage* ]] || exit 1
