// From a branch of a chat to a Chat Completions request.

import type { Tool } from "../server/mcp";
import type { Settings } from "../settings";
import type { Message, Question, ToolCall } from "./chat";

/** In a fence that is longer than any inside it. */
export function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${text}\n${fence}`;
}

export function textWithFiles({ text, attachments }: Question): string {
  const files = attachments.flatMap((file) => (file.kind === "text" ? `${file.name}:\n${fenced(file.text)}` : []));
  return [...files, text].filter(Boolean).join("\n\n");
}

function withImages(text: string, urls: string[] = []) {
  const images = urls.map((url) => ({ type: "image_url", image_url: { url } }));
  return images.length === 0 ? text : [...images, { type: "text", text }];
}

function contentOf(question: Question) {
  const urls = question.attachments.flatMap((file) => (file.kind === "image" ? file.url : []));
  return withImages(textWithFiles(question), urls);
}

function resultOf({ state, result }: ToolCall): string {
  if (state === "denied") return "The user did not allow this call.";
  if (state === "approved") return "The call was begun, but its result is not known.";
  if (state === "failed") return `Error: ${result}`;
  return result ?? "The call was not run.";
}

function turnsOf(message: Message): object[] {
  if (message.role === "user") return [{ role: "user", content: contentOf(message) }];
  const calls = message.calls.filter(({ state }) => state !== "unfinished");
  if (!message.text && !message.thinking && calls.length === 0) return [];
  const tool_calls = calls.map(({ id, name, arguments: json }) => ({
    id,
    type: "function",
    function: { name, arguments: json },
  }));
  return [
    {
      role: "assistant",
      content: message.text,
      ...(message.thinking && { reasoning_content: message.thinking }),
      ...(calls.length > 0 && { tool_calls }),
    },
    ...calls.map((call) => ({ role: "tool", tool_call_id: call.id, content: withImages(resultOf(call), call.images) })),
  ];
}

/** The replies since the user last wrote. */
const roundsIn = (branch: Message[]) => branch.length - 1 - branch.findLastIndex(({ role }) => role === "user");

export function requestFor(branch: Message[], settings: Settings, tools: Tool[], mostRounds: number) {
  const { system, effort, temperature, top_p, top_k, max_tokens } = settings;
  return {
    messages: [...(system ? [{ role: "system", content: system }] : []), ...branch.flatMap(turnsOf)],
    reasoning_effort: effort === "default" ? null : effort,
    temperature,
    top_p,
    top_k,
    max_tokens,
    ...(tools.length > 0 && {
      tools: tools.map(({ alias, description, schema }) => ({
        type: "function",
        function: { name: alias, description, parameters: schema },
      })),
      // The tools stay in the prompt either way, so that it stays cached.
      tool_choice: roundsIn(branch) < mostRounds ? "auto" : "none",
    }),
  };
}
