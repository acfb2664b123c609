"""memhint's extension in Pi: a small file that loads the one in this package, so that an upgrade needs no reinstall."""

import json
from pathlib import Path

from ranker.hosts.host import COMMAND, Change, own_file
from ranker.hosts.pi.folders import pi_home
from ranker.settings.config import Config

_MARK = "// Written by `memhint install pi`"
_LOADER = """{mark}, and removed by `memhint uninstall pi`.
const setup = {setup};

export default async function (pi) {{
  try {{
    (await import(setup.extension)).default(pi, setup);
  }} catch {{
    const advice = `memhint is gone. Install it again and run: memhint install pi. Or delete ${{setup.loader}}`;
    pi.on("session_start", (event, ctx) => event.reason === "startup" && ctx.ui.notify(advice, "warning"));
  }}
}}
"""


def _settings_file(project: Path | None) -> Path:
    return (project / ".pi" if project else pi_home()) / "extensions" / "memhint.js"


def plan(project: Path | None, config: Config | None) -> list[Change]:
    """Plan to install the extension for this config, or to remove it for None."""
    path = _settings_file(project)
    setup = {
        "version": 1,
        "loader": str(path),
        "extension": Path(__file__).parent.with_name("pi_extension.mjs").as_uri(),
        "command": COMMAND,
    }
    return [own_file(path, _MARK, _LOADER.format(mark=_MARK, setup=json.dumps(setup, indent=2)) if config else None)]
