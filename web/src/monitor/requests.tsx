import { t } from "../i18n";
import type { FinishedRequest, Slot, Telemetry } from "../server/status";
import { clock, count, duration, percent, rate } from "../ui/format";
import { Bar, Card, colours, Legend } from "./card";

const phases = () =>
  [
    { label: t().waiting, colour: colours.grey, field: "queue_ms" },
    { label: t().readingPrompt, colour: colours.teal, field: "prompt_ms" },
    { label: t().writingReply, colour: colours.amber, field: "decode_ms" },
  ] as const;

function remarksOn(request: FinishedRequest): string {
  const { hit_rate, drafts_offered, drafts_accepted, cpu_experts_ms, disk_wait_ms, cache_miss, finish } = request;
  return [
    hit_rate !== null && `${t().hitRate} ${percent(hit_rate)}`,
    drafts_offered > 0 && t().drafts(count(drafts_accepted), count(drafts_offered)),
    cpu_experts_ms > 0 && t().cpuExperts(duration(cpu_experts_ms)),
    disk_wait_ms > 0 && t().diskWait(duration(disk_wait_ms)),
    cache_miss && t().cacheMiss(cache_miss),
    finish === "cancelled" && t().stopped,
    finish === "error" && t().callState.failed,
  ]
    .filter(Boolean)
    .join(" · ");
}

function Finished({ request }: { request: FinishedRequest }) {
  const parts = phases().map(({ label, colour, field }) => ({
    label: `${label} ${duration(request[field])}`,
    colour,
    size: request[field],
  }));
  return (
    <tr>
      <td>{clock(request.time)}</td>
      <td>{count(request.prompt_tokens)}</td>
      <td>{count(request.reused)}</td>
      <td>{count(request.output_tokens)}</td>
      <td>{request.decode_tok_s === null ? "–" : rate(request.decode_tok_s)}</td>
      <td>{duration(1000 * request.duration_s)}</td>
      <td class="wide">
        <Bar parts={parts} whole={1000 * request.duration_s} />
        <small>{remarksOn(request)}</small>
      </td>
    </tr>
  );
}

function Running({ slot: { state, prompt_tokens, prompt_read, generated } }: { slot: Slot }) {
  return (
    <tr>
      <td class="pulse" />
      <td>{count(prompt_tokens ?? 0)}</td>
      <td />
      <td>{count(generated ?? 0)}</td>
      <td colSpan={2} />
      <td class="wide">
        {state === "reading"
          ? `${t().readingPrompt} ${percent((prompt_read ?? 0) / (prompt_tokens ?? 1))}`
          : t().writingReply}
      </td>
    </tr>
  );
}

export function Requests({ now: { work, recent } }: { now: Telemetry }) {
  const running = work.slots.filter(({ state }) => state !== "idle");
  const headings = t().requestColumns;
  return (
    <Card title={t().requests} aside={<Legend parts={[...phases()]} />}>
      {work.queued > 0 && <p class="quiet">{t().queued(count(work.queued))}</p>}
      {running.length + recent.length === 0 ? (
        <p class="quiet">{t().noneYet}</p>
      ) : (
        <div class="sideways">
          <table class="figures">
            <thead>
              <tr>
                {[headings.ended, headings.prompt, headings.reused, headings.reply, "tok/s", headings.took].map(
                  (heading) => (
                    <th key={heading}>{heading}</th>
                  ),
                )}
                <th class="wide">{headings.breakdown}</th>
              </tr>
            </thead>
            <tbody>
              {running.map((slot) => (
                <Running key={slot.slot} slot={slot} />
              ))}
              {recent.map((request) => (
                <Finished key={request.time} request={request} />
              ))}
            </tbody>
          </table>
        </div>
      )}
    </Card>
  );
}
