// memhint for OpenCode 1 and 2. It puts the hint in its place; `memhint hook opencode` decides the rest.
//
// An error in a plugin fails the user's prompt, so none leaves this file.
// An anchor is `{kind, created, text, at, wasAnswered}`, where `at` is the message that takes the hint.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { ask, resultsFor } from "./splice.mjs";

const FOLDER = join(process.env.XDG_DATA_HOME || join(homedir(), ".local/share"), "opencode/memhint");
const JUDGE = "memhint-judge";

// Shared with a second copy, as when memhint is installed both for the user and for the project.
const { results, told, hinted } = (globalThis[Symbol.for("memhint.opencode")] ??= {
  results: new Map(),
  told: new Set(),
  hinted: new WeakSet(),
});

const quietly = (handler) => async (...given) => {
  try {
    return await handler(...given);
  } catch {
    // The request goes ahead as it is.
  }
};

/** A fork gives messages new ids, and keeps their times. `opencode/transcript.py` reads these files too. */
const fileOf = ({ created, text }) =>
  join(FOLDER, `${created}-${createHash("sha256").update(text).digest("hex").slice(0, 12)}.json`);

function stored(anchor) {
  try {
    return results.get(fileOf(anchor)) ?? JSON.parse(readFileSync(fileOf(anchor), "utf8"));
  } catch {
    return undefined;
  }
}

const store = quietly((anchor, result) => {
  results.set(fileOf(anchor), result); // first, as the disk may be full
  mkdirSync(FOLDER, { recursive: true, mode: 0o700 });
  writeFileSync(fileOf(anchor), JSON.stringify(result), { mode: 0o600 });
});

/** Lists `[at, hint]`, the last first. The host gives `about`, `askModel` and `warn` for the session. */
async function hintsFor(anchors, setup, host) {
  async function rank(anchor, context_is_new) {
    const about = await host?.about();
    if (!about) return undefined; // a question for the judge, or another request beside the conversation
    const job = { ...about, kind: anchor.kind, text: anchor.text, context_is_new };
    const { hint, again, problem } = await ask(setup.command, "opencode", job, host.askModel);
    const result = { version: 1, text: hint ?? null, again: Boolean(again) };
    await store(anchor, result);
    if (problem && !told.has(problem)) await quietly(host.warn)(problem);
    told.add(problem);
    return result;
  }
  const hints = [];
  for await (const [{ at }, { text }] of resultsFor(anchors, { stored, rank, wasAnswered: (one) => one.wasAnswered })) {
    if (typeof text === "string") hints.unshift([at, text]);
  }
  return hints;
}

/** While the summary is written, the hook gets the index and the judge ready. Nothing waits for that. */
const getReady = (setup, cwd) => void ask(setup.command, "opencode", { cwd, kind: "compaction", is_coming: true });

const textOf = ({ parts }) =>
  parts.filter((part) => part.type === "text" && !part.synthetic).map((part) => part.text).join("\n");

function anchorsInVersion1(messages) {
  const summary = messages.findLast(({ info }) => info.role === "assistant" && info.summary && info.finish && !info.error);
  // The kept tail comes after a summary, but is older than it.
  const later = messages.filter((one) => one !== summary && one.info.time.created >= (summary?.info.time.created ?? 0));
  const asked = later.filter(({ info }) => info.role === "user");
  const anchor = (kind, source, message) => ({
    kind,
    // Version 2, when it takes a session over, dates a summary by the message that asked for it.
    created: (messages.find(({ info }) => info.id === source.info.parentID) ?? source).info.time.created,
    text: textOf(source),
    at: messages.indexOf(message),
    wasAnswered: later.slice(later.indexOf(message)).some(({ info }) => info.role === "assistant"),
  });
  const own = asked.filter(textOf).map((message) => anchor("cold", message, message));
  return summary && asked.length ? [anchor("compaction", summary, asked[0]), ...own] : own;
}

export async function version1({ client, directory }, setup) {
  const compacting = new Set();

  /** It has no call for a bare completion, so the question gets a session of its own, with an agent that has no tools. */
  async function askModel(parentID, providerID, { prompt, model }, signal) {
    const { data } = await client.session.create({ body: { parentID, title: "memhint" }, throwOnError: true });
    const path = { id: data.id };
    const stop = quietly(() => client.session.abort({ path }));
    signal.addEventListener("abort", stop);
    try {
      const body = { agent: JUDGE, model: { providerID, modelID: model }, parts: [{ type: "text", text: prompt }] };
      const { info, parts } = (await client.session.prompt({ path, body, throwOnError: true })).data;
      if (info.error) return { error: `${info.error.data?.statusCode ?? ""} ${info.error.data?.message ?? info.error.name}` };
      return { text: textOf({ parts }), tokens: info.tokens.total, is_cut_off: info.finish === "length" };
    } finally {
      signal.removeEventListener("abort", stop);
      await client.session.delete({ path });
    }
  }

  const hostFor = ({ sessionID: session, agent, model: { providerID, modelID } }) => ({
    async about() {
      if (agent === JUDGE) return undefined;
      const { directory: cwd, parentID: parent } = (await client.session.get({ path: { id: session } })).data;
      const provider = (await client.config.providers()).data.providers.find(({ id }) => id === providerID);
      const url = provider?.options?.baseURL ?? provider?.models[modelID]?.api?.url ?? "";
      return { line: 1, cwd, session, parent, model: { provider: providerID, id: modelID, url } };
    },
    askModel: (question, signal) => askModel(session, providerID, question, signal),
    warn: (message) => client.tui.showToast({ body: { message, variant: "warning" } }),
  });

  return {
    config: quietly((config) => {
      const agent = { mode: "subagent", hidden: true, prompt: "Answer as you are asked to.", permission: { "*": "deny" } };
      config.agent = { ...config.agent, [JUDGE]: agent };
    }),
    "experimental.session.compacting": quietly(({ sessionID }) => {
      compacting.add(sessionID);
      getReady(setup, directory);
    }),
    "chat.params": quietly(({ sessionID }) => void compacting.delete(sessionID)),
    "experimental.chat.messages.transform": quietly(async (_, { messages }) => {
      // The summariser's request comes through here too, and is to see no hint.
      if (compacting.delete(messages[0].info.sessionID) || hinted.has(messages)) return;
      hinted.add(messages);
      const host = hostFor(messages.findLast(({ info }) => info.role === "user").info);
      for (const [at, text] of await hintsFor(anchorsInVersion1(messages), setup, host)) {
        messages[at] = { ...messages[at], parts: [...messages[at].parts, { type: "text", text, synthetic: true }] };
      }
    }),
  };
}

function anchorsInVersion2(messages, history) {
  return history.flatMap(({ id, type, time, text, summary, status }, number) => {
    const at = messages.findIndex((message) => message.id === id);
    const kind = type === "user" && text ? "cold" : type === "compaction" && status === "completed" ? "compaction" : null;
    const wasAnswered = history.slice(number).some((later) => later.type === "assistant");
    return kind && at >= 0 ? [{ kind, created: time.created, text: text ?? summary, at, wasAnswered }] : [];
  });
}

export async function version2(ctx, setup) {
  if (!ctx.session) return; // version 1 calls this too

  const hostFor = ({ sessionID, model }) => ({
    async about() {
      const { parentID: parent, location } = await ctx.session.get({ sessionID });
      const url = (await quietly(ctx.provider.get)({ providerID: model.providerID }))?.data.settings?.baseURL ?? "";
      return { cwd: location.directory, session: sessionID, parent, model: { provider: model.providerID, id: model.id, url } };
    },
    askModel: ({ prompt, model: id }, signal) => ctx.generate.text({ prompt, model: { providerID: model.providerID, id } }, { signal }),
    warn() {}, // its plugins cannot reach the screen, so only `memhint status` tells
  });

  async function addHints({ sessionID, messages }, host) {
    if (hinted.has(messages)) return;
    hinted.add(messages);
    const anchors = anchorsInVersion2(messages, await ctx.session.context({ sessionID }));
    for (const [at, text] of await hintsFor(anchors, setup, host)) {
      messages.splice(at + 1, 0, { role: "user", content: [{ type: "text", text }] });
    }
  }

  await ctx.session.hook("context", quietly((event) => addHints(event, hostFor(event))));
  // These requests reuse the conversation's cached prefix, and so need its hints.
  await ctx.session.hook("generate", quietly((event) => addHints(event)));
  await ctx.session.hook("compaction", quietly((event) => (getReady(setup, ctx.location.directory), addHints(event))));
}
