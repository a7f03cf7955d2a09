// From a stream of chunks to a reply.

import type { Chunk } from "../server/completions";
import type { Tool } from "../server/mcp";
import type { Reply, ToolCall } from "./chat";

export function withChunk(reply: Reply, { choices, timings }: Chunk): Reply {
  const { delta = {}, finish_reason = null } = choices?.[0] ?? {};
  const calls = [...reply.calls];
  for (const piece of delta.tool_calls ?? []) {
    const call = calls[piece.index] ?? { id: piece.id ?? "", name: "", arguments: "", state: "unfinished" };
    calls[piece.index] = {
      ...call,
      name: call.name + (piece.function?.name ?? ""),
      arguments: call.arguments + (piece.function?.arguments ?? ""),
    };
  }
  return {
    ...reply,
    text: reply.text + (delta.content ?? ""),
    thinking: reply.thinking + (delta.reasoning_content ?? ""),
    calls,
    finish: finish_reason ?? reply.finish,
    tokens: timings?.predicted_n ?? reply.tokens,
    tokensPerSecond: timings?.predicted_per_second ?? reply.tokensPerSecond,
  };
}

function isJsonObject(text: string): boolean {
  try {
    JSON.parse(text);
    return text.trimStart().startsWith("{");
  } catch {
    return false;
  }
}

/** Puts a whole call up for approval, unless there is nothing that could be run. */
export function readied(call: ToolCall, tools: Tool[]): ToolCall {
  if (!isJsonObject(call.arguments)) {
    return { ...call, arguments: "{}", state: "failed", result: `these are not valid arguments: ${call.arguments}` };
  }
  const tool = tools.find(({ alias }) => alias === call.name);
  if (!tool) return { ...call, state: "failed", result: `there is no tool named ${call.name}` };
  return { ...call, state: "waiting", target: { server: tool.server, tool: tool.name } };
}
