import { signal } from "@preact/signals";
import { ApiError, callForJson } from "./api";
import { poll } from "./poll";

export interface Work {
  prompt_tokens: number;
  reused: number;
  output_tokens: number;
  prompt_ms: number;
  prompt_tok_s: number | null;
  decode_ms: number;
  decode_tok_s: number | null;
  drafts_offered: number;
  drafts_accepted: number;
}

export interface FinishedRequest extends Work {
  time: number;
  duration_s: number;
  finish: string;
  queue_ms: number;
  cpu_experts_ms: number;
  disk_wait_ms: number;
  hit_rate: number | null;
  cache_miss: string | null;
}

export interface Slot {
  slot: number;
  state: "idle" | "reading" | "decoding";
  prompt_tokens: number | null;
  prompt_read: number | null;
  generated: number | null;
}

/** The part of /v1/telemetry that the page reads. */
export interface Telemetry {
  sampled_at: number;
  model: { id: string; loaded: boolean; context: number };
  work: { active: number; queued: number; slots: Slot[] };
  rates: { answer_tok_s: number | null; prefill_tok_s: number | null };
  devices: { name: string; mem_used: number }[];
  ram: { used: number; total: number };
  experts: { uses: number; hits: number };
  recent: FinishedRequest[];
}

export const telemetry = signal<Telemetry | null>(null);
export const connection = signal<"connecting" | "loading" | "ready" | "busy" | "unloaded" | "locked" | "offline">(
  "connecting",
);

export function watchServer() {
  poll(1000, async () => {
    try {
      const now = await callForJson<Telemetry>("v1/telemetry");
      telemetry.value = now;
      connection.value = !now.model.loaded ? "unloaded" : now.work.active > 0 ? "busy" : "ready";
    } catch (error) {
      const status = error instanceof ApiError ? error.status : null;
      connection.value = status === 503 ? "loading" : status === 401 ? "locked" : "offline";
    }
  });
}

export const takesImages = async () => (await callForJson<{ images: boolean }>("health")).images;
