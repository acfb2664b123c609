#!/bin/sh
# Finds memhint for a native package, and installs nothing.
#   memhint.sh             prints its path, or fails with the command that sets it up
#   memhint.sh HOST        runs its hook, if it is there
#   memhint.sh HOST tell   likewise, or else has the host show that command
here=$(cd "$(dirname "$0")" && pwd)

# A host copies this folder into HOME/plugins/cache/memhint/memhint/VERSION, and keeps the whole repository elsewhere.
repository() {
    home=$here/../../../../..
    {
        printf '%s\n' "$here/../../.." "$home/plugins/marketplaces/memhint" "$home/.tmp/marketplaces/memhint"
        sed -n 's/^ *"installLocation": "\(.*\)",\{0,1\}$/\1/p' "$home/plugins/known_marketplaces.json"
        sed -n '/^\[marketplaces\.memhint\]/,/^$/s/^source = "\(.*\)"$/\1/p' "$home/config.toml"
    } 2>/dev/null | while IFS= read -r folder; do
        if [ -f "$folder/ranker/hosts/plugin/memhint.sh" ]; then cd "$folder" && pwd && break; fi
    done
}

# An agent that is started from a desktop may lack the folder of uv and pipx on its PATH.
memhint=$(PATH="$PATH:$HOME/.local/bin" command -v memhint) || memhint=$(repository)/.venv/bin/memhint
if [ -x "$memhint" ]; then
    [ -n "$1" ] && exec "$memhint" hook "$1"
    printf '%s\n' "$memhint"
    exit 0
fi
[ $# = 1 ] && exit 0

installer="uv tool install"
command -v uv >/dev/null || ! command -v pipx >/dev/null || installer="pipx install"
source=$(repository | sed "s/'/'\\\\''/g")
advice="memhint is not set up yet. Run: $installer '${source:-PATH-OF-YOUR-CLONE}' && ~/.local/bin/memhint install ${1:-pi}"
[ -z "$1" ] && printf '%s\n' "$advice" && exit 1
printf '{"systemMessage": "%s"}\n' "$(printf '%s' "$advice" | sed 's/[\\"]/\\&/g')"
