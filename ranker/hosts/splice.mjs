// What Pi and OpenCode share. Neither stores a hint for us, so it is ranked once, and put after its anchor at every request.
import { spawn } from "node:child_process";
import { exchange } from "./plugin/exchange.mjs";

/** Resolves with the answer of `memhint hook HOST`, and never rejects. */
export function ask(command, host, job, askModel, signal) {
  const options = { stdio: ["pipe", "pipe", "ignore"], windowsHide: true };
  const child = spawn(command[0], [...command.slice(1), "hook", host], options);
  const started = new Promise((resolve, reject) => child.on("spawn", resolve).on("error", reject));
  async function* output() {
    await started;
    yield* child.stdout.setEncoding("utf8");
  }
  child.stdin?.on("error", () => {});
  const hook = { output: output(), send: (text) => child.stdin?.write(text), kill: () => child.kill("SIGKILL") };
  return exchange(hook, job, askModel, signal);
}

/**
 * Yields each anchor with its result, whether stored or new. The anchors are the messages that may earn this context's
 * hint, in order. Once the model has seen one without a hint, adding one would rewrite its cached prefix.
 */
export async function* resultsFor(anchors, { stored, wasAnswered, rank }) {
  let hasRanked = false;
  for (const anchor of anchors) {
    let result = stored(anchor);
    if (!result && !hasRanked && !wasAnswered(anchor)) {
      result = await rank(anchor, !wasAnswered(anchors[0]));
      hasRanked = true;
    }
    if (result) yield [anchor, result];
    if (result && !result.again) return;
  }
}
