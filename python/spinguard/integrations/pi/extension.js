// spinguard for the Pi coding agent. Written by `spinguard pi install`, which replaces any edits.
//
// This script holds no rule. It tells a Python child what Pi does, one line of JSON at a time, and carries out the
// answers. Whatever happens to the child, Pi goes on.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { getAgentDir } from "@earendil-works/pi-coding-agent";

const INSTALLED = { python: "python3", script: "" };
const NAME = "spinguard";
const PATIENCE_MS = 15_000;

/** Starts the child. `exchange` sends it a value and returns its answer, or throws an error that says why not. */
function startChild() {
  // Python imports from its working folder first, so that must not be the project's.
  const child = spawn(INSTALLED.python, ["-m", "spinguard.integrations.pi"], { cwd: getAgentDir(), windowsHide: true });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  let lastWords = "";
  let isHung = false;
  createInterface({ input: child.stderr }).on("line", (line) => (lastWords = line.trim() || lastWords));
  child.stdin.on("error", () => {}); // Its end is reported once, below.
  const ended = new Promise((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.on("close", (code, signal) => {
      if (signal) resolve(isHung ? "it did not answer" : `it was ended by ${signal}`);
      else resolve(lastWords || `it ended with status ${code}`);
    });
  });
  const stop = () => child.kill("SIGKILL");
  async function exchange(value) {
    const timer = setTimeout(() => {
      isHung = true;
      stop();
    }, PATIENCE_MS);
    child.stdin.write(`${JSON.stringify(value)}\n`);
    const line = await lines.next();
    clearTimeout(timer);
    if (line.done) throw new Error(await ended);
    return JSON.parse(line.value);
  }
  return { exchange, ended, stop };
}

const blocksOf = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);
const steerOf = (content) => ({ customType: NAME, content, display: true });

export default function (pi) {
  let child;
  let queue = Promise.resolve(); // Tools and commands run side by side, and the child takes one event at a time.

  function notify(ctx, text, level) {
    if (ctx.hasUI) ctx.ui.notify(`${NAME}: ${text}`, level);
    else console.error(`${NAME}: ${text}`);
  }

  function lose(lost, ctx, cause) {
    if (child !== lost) return;
    child = undefined;
    lost.stop();
    ctx.ui.setStatus(NAME, "guard:unguarded");
    notify(ctx, `Pi is unguarded, because the guard's process failed: ${cause}. /runaway on starts it again.`, "error");
  }

  async function converse(ctx, event) {
    const asked = child;
    if (!asked) return {};
    try {
      let answer = await asked.exchange(event);
      while (answer.wants_context) {
        const { messages } = ctx.sessionManager.buildSessionProjection();
        answer = await asked.exchange({ system: ctx.getSystemPrompt(), messages });
      }
      for (const [text, level] of answer.notices ?? []) notify(ctx, text, level);
      if (answer.status) ctx.ui.setStatus(NAME, answer.status);
      if (answer.abort) ctx.abort();
      return answer;
    } catch (error) {
      lose(asked, ctx, error.message);
      return {};
    }
  }

  const tell = (ctx, event, fields) => (queue = queue.catch(() => {}).then(() => converse(ctx, { event, ...fields })));

  async function start(ctx) {
    const started = (child = startChild());
    started.ended.then((cause) => lose(started, ctx, cause));
    await tell(ctx, "start", { folder: getAgentDir(), script: INSTALLED.script });
  }

  pi.on("session_start", (_, ctx) => start(ctx));
  pi.on("session_shutdown", async () => {
    const last = child;
    child = undefined;
    last?.stop();
    await last?.ended;
  });

  for (const [name, description] of [
    ["runaway", "Switch the loop guard: /runaway [on | off]"],
    ["nospin", "Show or set the loop guard: /nospin [on | off | threshold N | threshold auto | min N | max N]"],
  ]) {
    const handler = async (words, ctx) => {
      if (!child) await start(ctx);
      await tell(ctx, "command", { line: `/${name} ${words}` });
    };
    pi.registerCommand(name, { description, handler });
  }

  pi.on("before_provider_request", async ({ payload }, ctx) => {
    const { sampling } = await tell(ctx, "request", { api: ctx.model?.api });
    return sampling && { ...payload, ...sampling };
  });

  pi.on("message_start", async ({ message }, ctx) => {
    if (message.role === "assistant") await tell(ctx, "reply", { model: message.model });
  });

  pi.on("message_update", async ({ assistantMessageEvent: { type, contentIndex, delta, partial } }, ctx) => {
    const { id, name } = partial?.content[contentIndex] ?? {};
    await tell(ctx, "update", { type, index: contentIndex, delta, id, name });
  });

  pi.on("message_end", async ({ message }, ctx) => {
    const { changes } = await tell(ctx, "message", { message: { ...message, details: undefined } });
    return changes && { message: { ...message, ...changes } };
  });

  pi.on("tool_call", async ({ toolCallId }, ctx) => {
    const { block } = await tell(ctx, "call", { id: toolCallId });
    return block && { block: true, reason: block };
  });

  pi.on("tool_execution_end", async ({ toolCallId, durationMs }, ctx) => {
    await tell(ctx, "ran", { id: toolCallId, milliseconds: durationMs });
  });

  pi.on("turn_end", async ({ entries, messageEntryId }, ctx) => {
    const { edits, steer } = await tell(ctx, "turn_end", { entry: messageEntryId });
    if (steer) return { entries: [...entries, { type: "custom_message", ...steerOf(steer) }], continue: true };
    return edits && { entries: [...entries, ...edits] };
  });

  pi.on("session_compact", async (_, ctx) => {
    await tell(ctx, "forgot");
  });

  // Pi waits for this handler, so `pi --print` does not end before the compaction and the retry.
  pi.on("agent_settled", async ({ aborted }, ctx) => {
    let answer = await tell(ctx, "settled", { aborted });
    if (answer.compact) {
      const error = await new Promise((resolve) => ctx.compact({ onComplete: () => resolve(), onError: resolve }));
      answer = await tell(ctx, "compacted", { error: error?.message });
    }
    if (answer.steer) pi.sendMessage(steerOf(answer.steer), { triggerTurn: true });
  });

  // Pi sends no aborted reply. A steer then joins the user's message, since many chat templates refuse two in a row.
  pi.on("context", ({ messages }) => {
    const joined = [];
    for (const message of messages) {
      if (message.customType === NAME && joined.at(-1)?.stopReason === "aborted") joined.pop();
      const last = joined.at(-1);
      if (message.customType === NAME && (last?.role === "user" || last?.customType === NAME)) {
        joined[joined.length - 1] = { ...last, content: [...blocksOf(last), ...blocksOf(message)] };
      } else {
        joined.push(message);
      }
    }
    return joined.length < messages.length ? { messages: joined } : undefined;
  });
}
