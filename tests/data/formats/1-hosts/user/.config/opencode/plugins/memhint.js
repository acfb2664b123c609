// Written by `memhint install opencode`, and removed by `memhint uninstall opencode`.
const setup = {
  "version": 1,
  "loader": "/srv/user/.config/opencode/plugins/memhint.js",
  "plugin": "file:///opt/memhint/ranker/hosts/opencode_plugin.mjs",
  "command": [
    "/opt/python",
    "-P",
    "-m",
    "ranker"
  ]
};

const start = (name, otherwise) => async (host) => {
  try {
    return await (await import(setup.plugin))[name](host, setup);
  } catch {
    const message = `memhint is gone. Install it again and run: memhint install opencode. Or delete ${setup.loader}`;
    host.client?.tui.showToast({ body: { message, variant: "warning" } }).catch(() => {});
    return otherwise;
  }
};

export default { id: "memhint", server: start("version1", {}), setup: start("version2") };
