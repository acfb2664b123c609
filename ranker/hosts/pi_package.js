// memhint as a Pi package: it finds the program, or tells the user how to set that up.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import memhint from "./pi_extension.mjs";

export default function (pi) {
  const finder = fileURLToPath(new URL("plugin/memhint.sh", import.meta.url));
  const { status, stdout } = spawnSync("sh", [finder], { encoding: "utf8" });
  if (status === 0) return memhint(pi, { command: [stdout.trim()] });
  const advice = stdout?.trim() || "memhint's package needs `sh`. Without it, run: memhint install pi";
  pi.on("session_start", (event, ctx) => event.reason === "startup" && ctx.ui.notify(advice, "warning"));
}
