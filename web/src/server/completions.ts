import { EventSourceParserStream } from "eventsource-parser/stream";
import { t } from "../i18n";
import { call } from "./api";

export interface Delta {
  content?: string | null;
  reasoning_content?: string | null;
  tool_calls?: { index: number; id?: string; function?: { name?: string; arguments?: string } }[];
}

export interface Chunk {
  choices?: { delta: Delta; finish_reason: string | null }[];
  timings?: { predicted_n: number; predicted_per_second: number | null };
  error?: { message: string };
}

/** The chunks of a Chat Completions reply. Throws unless the server sees it through. */
export async function* streamReply(request: object, abort: AbortSignal): AsyncGenerator<Chunk> {
  const { body } = await call("v1/chat/completions", { body: JSON.stringify({ ...request, stream: true }), abort });
  const events = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
  for (;;) {
    const event = (await events?.read().catch(() => null))?.value;
    if (!event) throw new Error(t().cutOff);
    if (event.data === "[DONE]") return;
    const chunk: Chunk = JSON.parse(event.data);
    if (chunk.error) throw new Error(chunk.error.message);
    yield chunk;
  }
}
