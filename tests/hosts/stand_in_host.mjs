// The least of a host that loads memhint's JavaScript and sends it one message. It prints what the model would be shown.
//   node stand_in_host.mjs claude-code MOD TEXT STORE
//   node stand_in_host.mjs opencode LOADER TEXT CREATED
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [host, file, text, more] = process.argv.slice(2);
const loaded = await import(pathToFileURL(file));

async function claudeCode() {
  const handlers = {};
  loaded.register((name, handler) => (handlers[name] = handler));
  const store = JSON.parse(readFileSync(more, "utf8"));
  const open = ({ argv }) => {
    const child = spawn(argv[0], argv.slice(1));
    return { token: { child, output: child.stdout.setEncoding("utf8")[Symbol.asyncIterator]() } };
  };
  const read = async ({ token }) => {
    const { done, value } = await token.output.next();
    return { exit: done, stream: "stdout", text: value };
  };
  const $ = {
    process: { open, read, send: async (one) => one.token.child.stdin.write(one.text), close: async (one) => one.token.child.kill() },
    session: { root: () => process.cwd(), model: () => "mock" },
    env: { get: () => undefined, set: () => {} },
    store: { get: (key) => store[key], delete: (key) => delete store[key] },
    ui: { log: console.error },
  };
  const event = { hook_event_name: "UserPromptSubmit", session_id: "stored", cwd: process.cwd(), prompt: text };
  return (await handlers["classic.UserPromptSubmit"]($, event, () => ({}))).additionalContext;
}

async function openCode() {
  const hooks = {};
  const session = {
    hook: (name, handler) => (hooks[name] = handler),
    get: () => ({ location: { directory: process.cwd() } }),
    context: () => [{ id: "m", type: "user", text, time: { created: Number(more) } }],
  };
  await loaded.default.setup({ session, provider: {} });
  const messages = [{ id: "m" }];
  await hooks.context({ sessionID: "s", model: { providerID: "mock", id: "mock" }, messages });
  return messages.slice(1).map((message) => message.content[0].text);
}

console.log(JSON.stringify(await (host === "opencode" ? openCode() : claudeCode())));
