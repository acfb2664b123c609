// memhint as a mod in Claude Code. Unlike a command hook, it sees a compaction's summary in time, and can ask the model.
//
// It takes the command hooks' own events, and marks each as handled, upon which they and any second copy do nothing.
// Where it cannot start the hook, as in an older build, it leaves the event unmarked, and to them.
import installed from "./command.mjs";
import { exchange, NO_ANSWER } from "./exchange.mjs";

const told = new Set();
const settled = new Set(); // sessions that will get no hint before their next compaction
let command = installed;
let latest; // the fields that every event of the command hooks has, and `agent.spawn` lacks
let compaction; // the one that is being written

async function start($) {
  if (!command) {
    const { exitCode, stdout } = await $.process.run(["sh", `${$.plugin.root}/memhint.sh`]);
    if (exitCode) throw new Error(stdout);
    command = [stdout.trim()];
  }
  const env = { CLAUDE_PROJECT_DIR: await $.session.root() };
  const { token } = await $.process.open({ argv: [...command, "hook", "claude-code"], env });
  async function* output() {
    for (let piece; !(piece = await $.process.read({ token })).exit; ) if (piece.stream === "stdout") yield piece.text;
  }
  return {
    output: output(),
    send: (text) => void $.process.send({ token, text }).catch(() => {}),
    kill: () => void $.process.close({ token }).catch(() => {}),
  };
}

async function askModel($, { model, prompt, max_tokens, seconds }, signal) {
  // Claude Code turns thinking off where it can, and leaves the effort out for a model that takes none.
  const request = { model, prompt, maxTokens: max_tokens, effort: "low", timeoutMs: Math.ceil(seconds * 1000) + 100 };
  const { isAnswered, text, reason, status, usage } = await $.model.complete(request, { signal });
  if (!isAnswered && reason !== "empty-reply") return { error: [reason, status].filter(Boolean).join(" ") };
  // It does not tell why an answer ended.
  return { text, tokens: usage.input_tokens + usage.output_tokens, is_cut_off: usage.output_tokens >= max_tokens };
}

async function modelOf($) {
  return { provider: "anthropic", id: await $.session.model(), url: (await $.env.get("ANTHROPIC_BASE_URL")) ?? "" };
}

/** Resolves with what the hook adds, if anything. */
async function ask($, hook, event, about, signal) {
  const mod = { ...about, model: await modelOf($) };
  const answer = await exchange(hook, { ...event, mod }, (question, over) => askModel($, question, over), signal);
  // A hook that has nothing to do says nothing.
  const problem = answer === NO_ANSWER ? undefined : (answer.systemMessage ?? answer.problem);
  if (problem && !told.has(problem)) $.ui.log(problem.replace(/^memhint: /, ""));
  told.add(problem);
  if (answer.again === false && !event.tool_input) settled.add(event.session_id);
  return answer.hookSpecificOutput?.additionalContext ?? answer.hookSpecificOutput?.updatedInput;
}

const isOurs = (event) => !event.memhint && !event.agent_id;
const waitingKey = (event) => `v1:${event.session_id}`;
const handled = (event) => ({ ...event, memhint: "handled" });

/** `install` and `tune` start a Claude Code of their own, whose every prompt is a question for the judge. */
async function onlyLends($) {
  return Boolean(await $.env.get("MEMHINT_LENDS_MODEL"));
}

async function onQuestion($, event, next) {
  if (!(await onlyLends($))) return next(event);
  const question = JSON.parse(event.text);
  const reply = await askModel($, question).catch((error) => ({ error: error.message }));
  $.ui.log(JSON.stringify({ memhint: { ...reply, id: question.id } }));
  return { drop: "It was a question from memhint." };
}

async function onStart($, event, next) {
  if (await onlyLends($)) {
    $.ui.log(JSON.stringify({ memhint: { model: await modelOf($) } }));
    return {}; // and no other hook runs
  }
  const isSummarised = event.source === "compact";
  if (!isOurs(event) || (isSummarised && !compaction?.isReady)) return next(event);
  settled.delete(event.session_id);
  if (isSummarised) compaction.event = event; // its summary is still to come
  else await ask($, await start($), event, {}, next.signal);
  return next(handled(event));
}

async function onPrompt($, event, next) {
  if (!isOurs(event)) return next(event);
  const hint = settled.has(event.session_id) ? undefined : await ask($, await start($), event, {}, next.signal);
  const { session_id, transcript_path, cwd } = event;
  latest = { session_id, transcript_path, cwd };
  // To mark `PreToolUse` as handled would change the tool's input, so its command hook is told in this way.
  await $.env.set("MEMHINT_MOD_SESSION", session_id);
  const result = await next(handled(event));
  const waiting = result.block ? undefined : await $.store.get(waitingKey(event));
  if (waiting) await $.store.delete(waitingKey(event));
  const hints = [waiting, hint].filter(Boolean);
  return hints.length ? { ...result, additionalContext: [...(result.additionalContext ?? []), ...hints] } : result;
}

async function onSpawn($, event, next) {
  if (!latest) return next(event);
  const { prompt, isolation, fork, tool_use_id: call, workflow } = event;
  const asked = {
    ...latest,
    hook_event_name: "PreToolUse",
    tool_name: "Agent",
    tool_input: { prompt, isolation, subagent_type: fork ? "fork" : event.subagentType },
    tool_use_id: workflow ? `${call} ${workflow.agentIndex}` : call,
  };
  const updated = await ask($, await start($), asked, {}, next.signal);
  return next(updated ? { ...event, prompt: updated.prompt } : event);
}

/** While the summary is written, the hook gets the index and the judge ready. Nothing waits for that. */
async function beforeCompaction($, event, next) {
  if (!isOurs(event)) return next(event);
  void ask($, await start($), event, {}).catch(() => {});
  if (compaction) compaction.isReady = true;
  return next(handled(event));
}

async function onCompaction($, event, next) {
  if (event.agentId || event.trigger === "precompute") return next(event);
  const own = (compaction = {});
  const result = await next(event).finally(() => (compaction = undefined));
  if (!own.event || result.skip) return result;
  try {
    const about = { summary: result.messages[0].text, cause: event.trigger };
    const hint = await ask($, await start($), own.event, about, next.signal);
    await $.store.delete(waitingKey(own.event));
    // After `/compact` the user may leave, and a row that is appended now would be lost.
    if (hint && event.trigger === "manual") await $.store.set(waitingKey(own.event), hint);
    else if (hint) await $.session.append({ message: { type: "user", content: [{ type: "text", text: hint }] } });
  } catch {
    // The compaction stands, without a hint.
  }
  return result;
}

export function register(on) {
  on("classic.SessionStart", onStart);
  on("prompt.submit", onQuestion);
  on("classic.UserPromptSubmit", onPrompt);
  on("agent.spawn", onSpawn);
  on("classic.PreCompact", beforeCompaction);
  on("session.compact", onCompaction);
}
