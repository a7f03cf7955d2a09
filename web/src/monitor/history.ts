import { signal } from "@preact/signals";
import { type FinishedRequest, type Telemetry, telemetry } from "../server/status";

const historySeconds = 300;
/** After a longer pause, as when the page was hidden, a plot has a gap. */
const mostSecondsBetweenLooks = 10;

/** A figure is null where it is not known. The speeds are 0 while nothing runs. */
export interface Sample {
  time: number;
  writing: number | null;
  reading: number | null;
  hitRate: number | null;
  ram: number | null;
}

export const history = signal<Sample[]>([]);

/** A short request may begin and end between two looks. */
function sampleOf(now: Telemetry, before: Telemetry | null): Sample {
  const ended = now.recent.filter(({ time }) => before && time > before.sampled_at);
  const latest = (rate: keyof FinishedRequest & `${string}_tok_s`) => ended.find((each) => each[rate])?.[rate] ?? 0;
  const uses = now.experts.uses - (before?.experts.uses ?? now.experts.uses);
  return {
    time: now.sampled_at,
    writing: now.rates.answer_tok_s ?? latest("decode_tok_s"),
    reading: now.rates.prefill_tok_s ?? latest("prompt_tok_s"),
    hitRate: before && uses > 0 ? (now.experts.hits - before.experts.hits) / uses : null,
    ram: now.ram.used,
  };
}

let previous: Telemetry | null = null;
telemetry.subscribe((now) => {
  if (!now) return;
  const kept = history.peek().filter(({ time }) => time < now.sampled_at && time > now.sampled_at - historySeconds);
  if (previous && now.sampled_at - previous.sampled_at > mostSecondsBetweenLooks) {
    kept.push({ time: now.sampled_at - 1, writing: null, reading: null, hitRate: null, ram: null });
  }
  history.value = [...kept, sampleOf(now, previous)];
  previous = now;
});
