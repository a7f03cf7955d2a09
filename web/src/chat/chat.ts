// A chat, as it is saved and exported. Every later release must read this version.

import * as v from "valibot";

export const formatVersion = 1;

const Id = v.pipe(v.string(), v.regex(/^\w+$/));

const ImageUrl = v.pipe(v.string(), v.startsWith("data:image/"));

const Attachment = v.variant("kind", [
  v.object({ kind: v.literal("text"), name: v.string(), text: v.string() }),
  v.object({ kind: v.literal("image"), name: v.string(), url: ImageUrl }),
]);

const ToolCall = v.object({
  id: v.string(),
  /** As the model wrote them. */
  name: v.string(),
  arguments: v.string(),
  /** The tool of that name, once the call is whole. */
  target: v.optional(v.object({ server: v.string(), tool: v.string() })),
  state: v.picklist(["unfinished", "waiting", "approved", "done", "failed", "denied"]),
  result: v.optional(v.string()),
  images: v.optional(v.array(ImageUrl)),
  truncated: v.optional(v.boolean()),
});

const Question = v.object({
  role: v.literal("user"),
  id: Id,
  parent: v.nullable(Id),
  text: v.string(),
  attachments: v.array(Attachment),
});

const Reply = v.object({
  role: v.literal("assistant"),
  id: Id,
  parent: Id,
  text: v.string(),
  thinking: v.string(),
  calls: v.array(ToolCall),
  /** The server's reason. It has none if the reply was stopped or failed. */
  finish: v.optional(v.string()),
  error: v.optional(v.string()),
  tokens: v.optional(v.number()),
  tokensPerSecond: v.optional(v.number()),
});

function parentsComeFirst(messages: Message[]): boolean {
  const seen = new Set<string | null>([null]);
  return messages.every(({ id, parent }) => seen.has(parent) && !seen.has(id) && seen.add(id));
}

/** Its messages are a tree: editing or regenerating one adds a sibling, and so loses nothing. */
export const Chat = v.object({
  version: v.literal(formatVersion),
  id: Id,
  title: v.string(),
  /** Milliseconds since 1970. */
  updated: v.number(),
  messages: v.pipe(
    v.array(v.variant("role", [Question, Reply])),
    v.check(parentsComeFirst, "a message must come once, and after its parent"),
  ),
  /** The last message of the branch in view. */
  tip: v.nullable(Id),
});

export type Attachment = v.InferOutput<typeof Attachment>;
export type ToolCall = v.InferOutput<typeof ToolCall>;
export type Question = v.InferOutput<typeof Question>;
export type Reply = v.InferOutput<typeof Reply>;
export type Message = Question | Reply;
export type Chat = v.InferOutput<typeof Chat>;

/** Not `crypto.randomUUID`, which a page over plain HTTP lacks. */
export const newId = () => Array.from(crypto.getRandomValues(new BigUint64Array(2)), (n) => n.toString(36)).join("");

/** From the first message to `tip`. */
export function branchOf(chat: Chat, tip = chat.tip): Message[] {
  const branch: Message[] = [];
  for (const message of chat.messages.toReversed()) {
    if (message.id !== tip) continue;
    branch.push(message);
    tip = message.parent;
  }
  return branch.reverse();
}

/** The end of the latest branch through a message. */
export function tipBelow(chat: Chat, id: string): string {
  const below = new Set<string | null>([id]);
  let tip = id;
  for (const message of chat.messages) {
    if (!below.has(message.parent)) continue;
    below.add(message.id);
    tip = message.id;
  }
  return tip;
}

/** Replaces the message of that id, or else adds it and turns to it. */
export function withMessage(chat: Chat, message: Message): Chat {
  const at = chat.messages.findLastIndex(({ id }) => id === message.id);
  if (at >= 0) return { ...chat, messages: chat.messages.with(at, message) };
  return { ...chat, messages: [...chat.messages, message], tip: message.id, updated: Date.now() };
}

/** `chat`, with the messages that only another copy of it has. */
export function merged(chat: Chat, other: Chat | undefined): Chat {
  const known = new Set(chat.messages.map(({ id }) => id));
  const missing = other?.messages.filter(({ id }) => !known.has(id)) ?? [];
  return missing.length === 0 ? chat : { ...chat, messages: [...chat.messages, ...missing] };
}

/** Whether each word of `query` is somewhere in the chat. */
export function matches(chat: Chat, query: string): boolean {
  const texts = [chat.title, ...chat.messages.map(({ text }) => text)].map((text) => text.toLowerCase());
  return query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => texts.some((text) => text.includes(word)));
}
