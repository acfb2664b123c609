// memhint for Pi. It says what has happened and puts the hint in its place; `memhint hook pi` decides the rest.
//
// A hint is ranked once, stored in an entry that never reaches the model or the summariser, and spliced in after its
// anchor before every request. So each request repeats the last one's messages, and a compaction drops the old hint.
// Tool evidence, if the user turned it on, travels in the same entry, and so never touches the compaction itself.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { askModel, modelOf } from "./pi_judge.mjs";
import { ask, resultsFor } from "./splice.mjs";

const TYPE = "memhint";
const PARENT = "MEMHINT_PARENT_SESSION";
// How much of the session's end is sent, and how much of each tool's output.
const FOR_EVIDENCE = { session: 16e6, output: Infinity };
const FOR_HINT = { session: 4e6, output: 300 };

const textOf = ({ content }) =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("\n");

const keyOf = (message) => `${message.role}:${message.timestamp}`;

const hidden = (content) => ({ role: "custom", customType: TYPE, content, display: false, timestamp: 0 });

/** The messages that may earn this context's hint, in order. */
function anchorsOf(messages) {
  const summary = messages.findLast((message) => message.role === "compactionSummary");
  const asked = messages.filter((message) => message.role === "user" && message.timestamp > (summary?.timestamp ?? -1));
  return [...(summary ? [summary] : []), ...asked];
}

function wasAnswered(anchor, messages) {
  const later = messages.slice(messages.indexOf(anchor) + 1).filter((message) => message.role === "assistant");
  // The kept tail comes after a summary, but is older than it.
  return later.some((message) => anchor.role === "user" || message.timestamp >= anchor.timestamp);
}

/** The current branch, without its images, thinking and diffs. */
function entriesOf(ctx, limits) {
  const entries = [];
  let size = 0;
  for (const { type, id, summary, firstKeptEntryId, message, customType, data } of ctx.sessionManager.getBranch().toReversed()) {
    const { role, content, toolCallId, isError } = message ?? {};
    let parts = Array.isArray(content) ? content.filter((part) => ["text", "toolCall"].includes(part.type)) : content;
    if (role === "toolResult") parts = textOf(message).slice(0, limits.output);
    const hint = customType === TYPE ? { customType, data: { text: data?.text } } : {};
    entries.push({ type, id, summary, firstKeptEntryId, message: { role, content: parts, toolCallId, isError }, ...hint });
    if ((size += JSON.stringify(entries.at(-1)).length) > limits.session) break;
  }
  return entries.reverse();
}

/** The branch with the user's latest message, which Pi may not have stored yet. */
function branchUpTo(ctx, messages) {
  const latest = messages.findLast(({ role }) => role === "user");
  const isStored = !latest || ctx.sessionManager.getBranch().some(({ message }) => message && keyOf(message) === keyOf(latest));
  const entries = entriesOf(ctx, FOR_HINT);
  return isStored ? entries : [...entries, { type: "message", message: { role: "user", content: textOf(latest) } }];
}

/** Tool output may hold terminal escapes. */
const plain = (text) => text.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, "\ufffd");

const askHook = (setup, job, ctx) =>
  ask(setup.command, "pi", job, (question, over) => askModel(ctx, question, over), ctx.signal);

/** Resolves with the settings that hold in a folder, or with none. */
const settingsIn = (cwd, [program, ...words]) =>
  promisify(execFile)(program, [...words, "config", "show", "--json"], { cwd, timeout: 10_000, windowsHide: true })
    .then(({ stdout }) => JSON.parse(stdout))
    .catch(() => ({}));

/** False for a second copy, as when memhint is installed both for the user and for the project. */
function isFirstCopy(pi) {
  const roll = { present: false };
  pi.events.emit("memhint:roll-call", roll);
  if (roll.present) return false;
  const leave = pi.events.on("memhint:roll-call", (call) => (call.present = true));
  pi.on("session_shutdown", () => void leave());
  return true;
}

/**
 * Pi has no subagents of its own: an extension's tool starts a session without a screen, in this process or another.
 * So a session names itself in the environment while its tools run. Gives a function that tells a session's parent.
 */
function watchParent(pi) {
  const inherited = process.env[PARENT];
  const parentOf = (ctx) => (inherited && !ctx.hasUI ? JSON.parse(inherited) : undefined);
  const leave = (_, ctx) => void (parentOf(ctx) || delete process.env[PARENT]);
  pi.on("session_start", (_, ctx) => {
    if (parentOf(ctx)) pi.appendEntry("memhint-parent", { version: 1, ...parentOf(ctx) });
  });
  pi.on("tool_execution_start", (_, ctx) => {
    const own = { session: ctx.sessionManager.getSessionId(), file: ctx.sessionManager.getSessionFile() };
    process.env[PARENT] = JSON.stringify(parentOf(ctx) ?? own);
  });
  pi.on("agent_end", leave);
  pi.on("session_shutdown", leave);
  return parentOf;
}

export default function memhint(pi, setup) {
  if (!isFirstCopy(pi)) return;
  // Pi loads its extensions again for each session.
  const told = (globalThis[Symbol.for("memhint.told")] ??= new Set());
  const parentOf = watchParent(pi);

  async function rank(ctx, job) {
    ctx.ui.setStatus(TYPE, "memhint: ranking notes…");
    try {
      const about = { cwd: ctx.cwd, session: ctx.sessionManager.getSessionId(), model: modelOf(ctx) };
      const answer = await askHook(setup, { ...about, ...job }, ctx);
      if (answer.problem && !told.has(answer.problem)) ctx.ui.notify(answer.problem, "warning");
      told.add(answer.problem);
      return answer;
    } finally {
      ctx.ui.setStatus(TYPE, undefined);
    }
  }

  const storedIn = (entries) => entries.filter((entry) => entry.type === "custom" && entry.customType === TYPE);

  // While Pi writes its summary, the hook gets the index and the judge ready. Nothing waits for that.
  pi.on("session_before_compact", (_, ctx) => void askHook(setup, { cwd: ctx.cwd, kind: "compaction", is_coming: true }, ctx));

  let lastCause;
  pi.on("session_compact", (event) => void (lastCause = event.reason));

  /** What is shown after an anchor, to be stored. */
  async function prepare(ctx, anchor, messages, context_is_new) {
    const about = anchor.role === "user" ? { kind: "cold" } : { kind: "compaction", cause: lastCause };
    const job = { ...about, context_is_new, parent: parentOf(ctx) };
    const { hint, again, why, evidence } = await rank(ctx, { ...job, branch: branchUpTo(ctx, messages) });
    const result = { version: 1, key: keyOf(anchor), text: hint ?? null, again: Boolean(again), why: why || undefined };
    if (!evidence || ctx.signal?.aborted) return result;
    const in_context = messages.filter(({ role }) => role === "toolResult").map(({ toolCallId }) => toolCallId);
    const kept = await rank(ctx, { ...job, in_context, entries: entriesOf(ctx, FOR_EVIDENCE) });
    return { ...result, evidence: kept.hint ?? undefined };
  }

  pi.on("context_with_system", async ({ messages }, ctx) => {
    const stored = new Map(storedIn(ctx.sessionManager.getEntries()).map(({ data }) => [data?.key, data]));
    const results = resultsFor(anchorsOf(messages), {
      stored: (anchor) => stored.get(keyOf(anchor)),
      wasAnswered: (anchor) => wasAnswered(anchor, messages),
      async rank(anchor, isNew) {
        const result = await prepare(ctx, anchor, messages, isNew);
        pi.appendEntry(TYPE, result);
        return result;
      },
    });
    let shown = messages;
    for await (const [anchor, { evidence, text }] of results) {
      const added = [evidence, text].filter(Boolean).map(hidden);
      if (added.length) shown = shown.toSpliced(shown.indexOf(anchor) + 1, 0, ...added);
    }
    if (shown !== messages) return { messages: shown };
  });

  const tool = {
    name: "rank_memory",
    label: "Rank notes",
    description:
      "Find which of your Markdown memory notes bear on a task, an error or a question. " +
      "Returns pointers, best first: path, line range and a short description. Read the files yourself.",
    parameters: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
    async execute(_id, { text }, _signal, _update, ctx) {
      const { hint, said, problem } = await rank(ctx, { kind: "cold", text, manual: true, cause: "tool" });
      if (!hint && !said) throw new Error(problem ?? "Cancelled.");
      return { content: [{ type: "text", text: hint ?? `memhint: ${said}` }], details: {} };
    },
  };

  // A tool that came after the first request would change the cached prefix, so that request waits for the setting.
  let toolsAreSet;
  pi.on("session_start", (_, ctx) => {
    toolsAreSet ??= settingsIn(ctx.cwd, setup.command).then(({ rank_tool }) => rank_tool && pi.registerTool(tool)).catch(() => {});
  });
  pi.on("input", async () => void (await toolsAreSet));

  pi.registerCommand("memhint", {
    description: "Show the memory hint; `why` explains it, `evidence` is a dry run, other text is ranked",
    handler: async (text, ctx) => {
      const word = text.trim();
      if (word === "evidence") {
        const answer = await rank(ctx, { kind: "compaction", cause: "command", entries: entriesOf(ctx, FOR_EVIDENCE) });
        const said = [answer.hint, answer.why && `memhint: a dry run. ${answer.why}`].filter(Boolean).join("\n\n");
        ctx.ui.notify(plain(said || answer.problem || "memhint: cancelled."), "info");
        return;
      }
      if (word && word !== "why") {
        const answer = await rank(ctx, { kind: "cold", text, manual: true, cause: "command" });
        ctx.ui.notify(answer.hint ?? answer.problem ?? `memhint: ${answer.said ?? "cancelled."}`, "info");
        return;
      }
      const branch = ctx.sessionManager.getBranch();
      const context = branch.slice(branch.findLastIndex((entry) => entry.type === "compaction") + 1);
      const hint = storedIn(context).findLast(({ data }) => data?.text)?.data;
      const shown = word ? hint && (hint.why ?? "memhint: this hint was stored without its reasons.") : hint?.text;
      ctx.ui.notify(shown ?? "memhint: there is no hint in this context. /memhint TEXT ranks the notes now.", "info");
    },
  });
}
