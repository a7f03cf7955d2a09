// What moves a chat on: a question, a reply, a decision on a tool call.

import { signal } from "@preact/signals";
import { messageOf } from "../server/api";
import { streamReply } from "../server/completions";
import { callTool, mcpState, noMcp, toolsOf } from "../server/mcp";
import { settings } from "../settings";
import {
  type Attachment,
  branchOf,
  formatVersion,
  type Message,
  newId,
  type Reply,
  type ToolCall,
  withMessage,
} from "./chat";
import { readied, withChunk } from "./reply";
import { requestFor } from "./request";
import { changeChat, chats, putChat, saveChat } from "./store";

const millisecondsBetweenShowing = 50;
const millisecondsBetweenSaving = 2000;
const titleLength = 60;

/** The chats in which a reply or a tool is running. */
export const running = signal<ReadonlyMap<string, AbortController>>(new Map());

export const stop = (chatId: string) => running.value.get(chatId)?.abort();

/** `work` returns the message that the model should answer next, if any. */
async function run(chatId: string, work: (abort: AbortSignal) => Promise<string | null>) {
  if (running.value.has(chatId)) return;
  const controller = new AbortController();
  running.value = new Map(running.value).set(chatId, controller);
  try {
    let next = await work(controller.signal);
    while (next !== null && !controller.signal.aborted) next = await writeReply(chatId, next, controller.signal);
  } finally {
    await saveChat(chatId);
    running.value = new Map([...running.value].filter(([other]) => other !== chatId));
  }
}

const show = (chatId: string, message: Message) => changeChat(chatId, (chat) => withMessage(chat, message));

const hasResults = ({ calls }: Reply) =>
  calls.length > 0 && calls.every(({ state }) => state !== "waiting" && state !== "unfinished");

/** Returns the reply's id if it has to be followed by another. */
async function writeReply(chatId: string, parent: string, abort: AbortSignal): Promise<string | null> {
  const chat = chats.value.get(chatId);
  if (!chat) return null;
  let reply: Reply = { role: "assistant", id: newId(), parent, text: "", thinking: "", calls: [] };
  show(chatId, reply);
  saveChat(chatId);
  const timers = [
    setInterval(() => show(chatId, reply), millisecondsBetweenShowing),
    setInterval(() => saveChat(chatId), millisecondsBetweenSaving),
  ];
  try {
    const mcp = settings.value.tools ? await mcpState() : noMcp;
    const tools = toolsOf(mcp);
    const request = requestFor(branchOf(chat, parent), settings.value, tools, mcp.max_rounds);
    for await (const chunk of streamReply(request, abort)) reply = withChunk(reply, chunk);
    if (reply.finish === "tool_calls" && request.tool_choice === "auto") {
      reply = { ...reply, calls: reply.calls.map((call) => readied(call, tools)) };
    }
  } catch (error) {
    if (!abort.aborted) reply = { ...reply, error: messageOf(error) };
  }
  for (const timer of timers) clearInterval(timer);
  show(chatId, reply);
  return hasResults(reply) ? reply.id : null;
}

/** Returns its id. */
export function beginChat(firstWords: string): string {
  const title = Array.from(
    firstWords
      .trim()
      .slice(0, 2 * titleLength)
      .replace(/\s+/g, " "),
  )
    .slice(0, titleLength)
    .join("");
  const id = newId();
  putChat({ version: formatVersion, id, title, updated: Date.now(), messages: [], tip: null });
  return id;
}

export const ask = (chatId: string, parent: string | null, text: string, attachments: Attachment[]) =>
  run(chatId, async () => {
    const id = newId();
    show(chatId, { role: "user", id, parent, text, attachments });
    return id;
  });

export const regenerate = (chatId: string, reply: Reply) => run(chatId, async () => reply.parent);

/** The only way to a tool. Once every call of the reply is decided, the model goes on. */
export const decide = (chatId: string, asked: Reply, index: number, approved: boolean) =>
  run(chatId, async (abort) => {
    const call = asked.calls[index];
    if (call?.state !== "waiting" || !call.target) return null;
    const record = (change: Partial<ToolCall>) => {
      const reply = { ...asked, calls: asked.calls.with(index, { ...call, ...change }) };
      show(chatId, reply);
      return hasResults(reply) ? reply.id : null;
    };
    if (!approved) return record({ state: "denied" });

    // Saved first, so that a reload does not offer to run it again.
    record({ state: "approved" });
    await saveChat(chatId);
    try {
      const { content, images, is_error, truncated } = await callTool(
        call.target.server,
        call.target.tool,
        call.arguments,
        abort,
      );
      return record({ state: is_error ? "failed" : "done", result: content, images, truncated });
    } catch (error) {
      return abort.aborted ? null : record({ state: "failed", result: messageOf(error) });
    }
  });
