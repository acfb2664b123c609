// Puts memhint's questions to Pi's model, beside the conversation.

export const modelOf = ({ model }) => model && { provider: model.provider, id: model.id, url: model.baseUrl ?? "" };

/** Resolves with the reply, and never rejects. */
export async function askModel(ctx, { id, prompt, model: name, max_tokens, seconds }, signal) {
  try {
    const model = name === ctx.model.id ? ctx.model : ctx.modelRegistry.find(ctx.model.provider, name);
    if (!model) return { id, error: `it has no model called ${name}.` };
    const context = { messages: [{ role: "user", content: prompt, timestamp: Date.now() }] };
    const timeout = AbortSignal.timeout(Math.ceil(seconds * 1000) + 100); // after memhint has given up
    // OpenCode's services insist on the session's id. With no retention, the conversation's cache and socket are safe.
    const sessionId = ctx.sessionManager.getSessionId();
    const options = { maxTokens: max_tokens, maxRetries: 0, cacheRetention: "none", sessionId };
    // Without `reasoning`, Pi turns thinking off, and leaves a model that must think at its default effort.
    if (model.thinkingLevelMap?.off === null) options.reasoning = "low";
    options.signal = signal ? AbortSignal.any([signal, timeout]) : timeout;
    const answer = await ctx.modelRegistry.streamSimple(model, context, options).result();
    if (answer.errorMessage) return { id, error: answer.errorMessage };
    const text = answer.content.map((part) => part.text ?? "").join("");
    return { id, text, tokens: answer.usage?.totalTokens, is_cut_off: answer.stopReason === "length" };
  } catch (error) {
    return { id, error: String(error) };
  }
}

/** As an extension, it serves `install` and `tune`, which start a Pi of their own. */
export default function (pi) {
  const tell = (ctx, said) => ctx.ui.notify(JSON.stringify({ memhint: said }), "info");
  pi.on("session_start", (_, ctx) => tell(ctx, { model: modelOf(ctx) }));
  pi.registerCommand("memhint-ask", { handler: async (text, ctx) => tell(ctx, await askModel(ctx, JSON.parse(text))) });
}
