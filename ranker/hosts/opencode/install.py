"""memhint's plugin in OpenCode: a small file that loads the one in this package, so an upgrade needs no reinstall."""

from pathlib import Path

from ranker.hosts.installer import Change, loader_file
from ranker.hosts.opencode.folders import opencode_home
from ranker.settings.config import Config

_MARK = "// Written by `memhint install opencode`"
_LOADER = """{mark}, and removed by `memhint uninstall opencode`.
const setup = {setup};

const start = (name, otherwise) => async (host) => {{
  try {{
    return await (await import(setup.plugin))[name](host, setup);
  }} catch {{
    const message = `memhint is gone. Install it again and run: memhint install opencode. Or delete ${{setup.loader}}`;
    host.client?.tui.showToast({{ body: {{ message, variant: "warning" }} }}).catch(() => {{}});
    return otherwise;
  }}
}};

export default {{ id: "memhint", server: start("version1", {{}}), setup: start("version2") }};
"""


def plan(project: Path | None, config: Config | None) -> list[Change]:
    """Plan to install the plugin, or to remove it for None."""
    path = (project / ".opencode" if project else opencode_home()) / "plugins" / "memhint.js"
    script = Path(__file__).parent.with_name("opencode_plugin.mjs")
    return [loader_file(path, _MARK, _LOADER if config else None, "plugin", script)]
