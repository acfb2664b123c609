// Stands in for pi-vcc, which writes the summary itself, and offers the tree jump that RPC mode lacks.
// It also stands in for the extensions that start subagents.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

export default function (pi) {
  if (process.env.WITH_SUBAGENTS) {
    pi.registerTool({
      name: "subagent",
      label: "Subagent",
      description: "Hand a task to another Pi.",
      parameters: { type: "object", properties: { prompt: { type: "string" } }, required: ["prompt"] },
      async execute(_, { prompt }) {
        const running = promisify(execFile)(process.execPath, [process.argv[1], "--provider", "mock", "--model", "mock", "-p", prompt]);
        running.child.stdin.end();
        return { content: [{ type: "text", text: (await running).stdout }], details: {} };
      },
    });
  }
  if (process.env.VCC_SUMMARY) {
    pi.on("session_before_compact", ({ preparation: { firstKeptEntryId, tokensBefore } }) => ({
      compaction: { summary: process.env.VCC_SUMMARY, firstKeptEntryId, tokensBefore, details: { compactor: "pi-vcc" } },
    }));
  }
  pi.registerCommand("back-to-first-answer", {
    handler: async (_, ctx) => {
      const first = ctx.sessionManager.getBranch().find((entry) => entry.message?.stopReason === "stop");
      await ctx.navigateTree(first.id, { summarize: false });
    },
  });
}
