"""OpenCode on disk: its sessions, and memhint's plugin, which loads this package's and so survives an upgrade."""

import os
from collections.abc import Iterator
from pathlib import Path

from memory_index.base.text import expand_home
from ranker.hosts.installer import Change, first_in_each, loader_file
from ranker.settings.config import Config
from ranker.settings.project import find_checkout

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


def opencode_home() -> Path:
    usual = expand_home(os.environ.get("XDG_CONFIG_HOME") or "~/.config") / "opencode"
    return expand_home(moved) if (moved := os.environ.get("OPENCODE_CONFIG_DIR")) else usual


def data_folder() -> Path:
    return expand_home(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "opencode"


def databases() -> list[Path]:
    """List them. A preview build has one of its own."""
    named = [data_folder() / name] if (name := os.environ.get("OPENCODE_DB")) else []
    return list(dict.fromkeys(filter(os.path.isfile, [*named, *sorted(data_folder().glob("opencode*.db"))])))


def always_loaded(start: Path) -> Iterator[str]:
    yield from first_in_each([opencode_home(), *find_checkout(start).levels], ("AGENTS.md",))


def plan(project: Path | None, config: Config | None) -> list[Change]:
    """Plan to install the plugin, or to remove it for None."""
    path = (project / ".opencode" if project else opencode_home()) / "plugins" / "memhint.js"
    script = Path(__file__).parent.with_name("opencode_plugin.mjs")
    return [loader_file(path, _MARK, _LOADER if config else None, "plugin", script)]
