// One exchange with `memhint hook`, in JSON lines. It uses nothing of Node, which a mod in Claude Code lacks.
//
// The job goes in. The hook announces its `deadline`, may ask the agent's model a `question`, and ends with its answer.
// `ranker/backends/relay.py` has the form of a question and of its reply.

const SECONDS_TO_START = 5; // until the hook has announced its own deadline
const SPARE_SECONDS = 0.3;
const SECONDS_TO_EXIT = 5;
const TRIES = 3;
const timeouts = new Map(); // in a row, by session. A hook that never starts cannot count them itself.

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
    const session = job.session ?? job.session_id;
    let timer;
    const send = (said) => hook.send(`${JSON.stringify(said)}\n`);
    const settle = (answer) => {
      over.abort();
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
      resolve(answer);
    };
    const stop = (answer) => {
      settle(answer);
      hook.kill();
    };
    // A hook that has answered leaves by itself. Killing it could take along the indexer that it has just started.
    const accept = (answer) => {
      settle(answer);
      timeouts.delete(session);
      timer = setTimeout(hook.kill, SECONDS_TO_EXIT * 1000);
    };
    const cancel = () => stop({ again: true });
    const giveUp = () => {
      timeouts.set(session, (timeouts.get(session) ?? 0) + 1);
      stop({ ...failure("did not answer in time"), again: timeouts.get(session) < TRIES });
    };
    const allow = (seconds) => {
      clearTimeout(timer);
      const left = began + (seconds + SPARE_SECONDS) * 1000 - Date.now();
      timer = setTimeout(giveUp, left);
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
        else accept(said);
      } catch {
        // Not ours: something in the Python environment printed it.
      }
    };
    const listen = async () => {
      let rest = "";
      for await (const text of hook.output) {
        const lines = (rest + text).split("\n");
        rest = lines.pop();
        for (const line of lines) if (!over.signal.aborted) take(line);
      }
    };
    allow(SECONDS_TO_START);
    signal?.addEventListener("abort", cancel);
    listen().then(() => stop(NO_ANSWER), () => stop(NOT_STARTED));
    send(job);
    if (signal?.aborted) cancel();
  });
}
