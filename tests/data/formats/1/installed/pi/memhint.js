// Written by `memhint install pi`, and removed by `memhint uninstall pi`.
const setup = {
  "version": 1,
  "loader": "/srv/user/.pi/agent/extensions/memhint.js",
  "extension": "file:///opt/memhint/ranker/hosts/pi_extension.mjs",
  "command": [
    "/opt/python",
    "-P",
    "-m",
    "ranker"
  ]
};

export default async function (pi) {
  try {
    (await import(setup.extension)).default(pi, setup);
  } catch {
    const advice = `memhint is gone. Install it again and run: memhint install pi. Or delete ${setup.loader}`;
    pi.on("session_start", (event, ctx) => event.reason === "startup" && ctx.ui.notify(advice, "warning"));
  }
}
