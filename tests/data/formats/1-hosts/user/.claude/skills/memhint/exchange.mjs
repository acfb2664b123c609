// Written by `memhint install claude-code`, in format version 1.
// One exchange with `memhint hook`, in JSON lines. It uses nothing of Node, which a mod in Claude Code lacks.
//
// The job goes in. The hook announces its `deadline`, may ask the agent's model a `question`, and ends with its answer.
// `ranker/backends/relay.py` has the form of a question and of its reply.

const SECONDS_TO_START = 5; // until the hook has announced its own deadline
const SPARE_SECONDS = 0.3;

const failure = (cause) => ({ problem: `memhint: no hint, because the ranker ${cause}. Run: memhint doctor` });

export const NOT_STARTED = failure("could not be started");
export const NO_ANSWER = failure("ended without an answer");

/**
 * Resolves with the hook's answer, and never rejects. The hook is `{send, output, kill}`, where `output` yields text.
 * `askModel(question, signal)` resolves with `{text, tokens}` or `{error}`.
 */
export function exchange(hook, job, askModel, signal) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const began = Date.now();
    let timer;
    const send = (said) => hook.send(`${JSON.stringify(said)}\n`);
    const finish = (answer) => {
      if (over.signal.aborted) return;
      over.abort();
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
      hook.kill();
      resolve(answer);
    };
    const cancel = () => finish({ again: true });
    const allow = (seconds) => {
      clearTimeout(timer);
      const left = began + (seconds + SPARE_SECONDS) * 1000 - Date.now();
      timer = setTimeout(() => finish(failure("did not answer in time")), left);
    };
    const relay = async (question) => {
      const reply = await askModel(question, over.signal).catch((error) => ({ error: String(error?.message ?? error) }));
      if (!over.signal.aborted) send({ ...reply, id: question.id });
    };
    const take = (line) => {
      try {
        const said = JSON.parse(line);
        if (said.deadline) allow(said.deadline);
        else if (said.question) relay(said.question);
        else finish(said);
      } catch {
        // Not ours: something in the Python environment printed it.
      }
    };
    const listen = async () => {
      let rest = "";
      for await (const text of hook.output) {
        const lines = (rest + text).split("\n");
        rest = lines.pop();
        lines.forEach(take);
        if (over.signal.aborted) return;
      }
    };
    allow(SECONDS_TO_START);
    signal?.addEventListener("abort", cancel);
    listen().then(() => finish(NO_ANSWER), () => finish(NOT_STARTED));
    send(job);
    if (signal?.aborted) cancel();
  });
}
