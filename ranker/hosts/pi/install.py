"""memhint's extension in Pi: a small file that loads the one in this package, so that an upgrade needs no reinstall."""

from pathlib import Path

from ranker.hosts.installer import Change, loader_file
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


def plan(project: Path | None, config: Config | None) -> list[Change]:
    """Plan to install the extension for this config, or to remove it for None."""
    path = (project / ".pi" if project else pi_home()) / "extensions" / "memhint.js"
    script = Path(__file__).parent.with_name("pi_extension.mjs")
    return [loader_file(path, _MARK, _LOADER if config else None, "extension", script)]
