// Stands in for pi-vcc, which writes the summary itself, and offers the tree jump that RPC mode lacks.
export default function (pi) {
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
