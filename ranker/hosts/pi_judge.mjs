// Puts memhint's questions to Pi's model, beside the conversation.

export const modelOf = ({ model }) => model && { provider: model.provider, id: model.id, url: model.baseUrl ?? "" };

/** Resolves with the reply, and never rejects. */
export async function askModel(ctx, { id, prompt, model: name, max_tokens, seconds }, signal) {
  try {
    const model = name === ctx.model.id ? ctx.model : ctx.modelRegistry.find(ctx.model.provider, name);
    if (!model) return { id, error: `it has no model called ${name}.` };
    const context = { messages: [{ role: "user", content: prompt, timestamp: Date.now() }] };
    const timeout = AbortSignal.timeout(Math.ceil(seconds * 1000) + 100); // after memhint has given up
    // Without `reasoning`, Pi turns thinking off.
    const options = { maxTokens: max_tokens, maxRetries: 0, cacheRetention: "none" };
    options.signal = signal ? AbortSignal.any([signal, timeout]) : timeout;
    const { content, usage, errorMessage } = await ctx.modelRegistry.streamSimple(model, context, options).result();
    if (errorMessage) return { id, error: errorMessage };
    return { id, text: content.map((part) => part.text ?? "").join(""), tokens: usage?.totalTokens };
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
