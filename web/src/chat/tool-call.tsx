import { t } from "../i18n";
import { Highlighted } from "../markdown/code";
import { Icon } from "../ui/icon";
import type { ToolCall } from "./chat";

interface Props {
  call: ToolCall;
  busy: boolean;
  /** Absent once the chat has moved on. */
  onDecide: ((approved: boolean) => void) | undefined;
}

/** Characters that are invisible or that reorder text are spelt out, so that what is approved is what is seen. */
const spelt = (json: string) =>
  json.replace(/\p{Cf}/gu, (hidden) =>
    hidden.replace(/./g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );

export function ToolCallView({ call, busy, onDecide }: Props) {
  const name = call.target ? `${call.target.server} · ${call.target.tool}` : call.name;
  const state = call.state === "waiting" && !onDecide ? "unfinished" : call.state;
  const underWay = busy && (state === "unfinished" || state === "approved");
  return (
    <section class="tool-call" aria-label={t().toolCall(name)} data-state={state}>
      <header>
        <Icon name="tool" />
        <strong>{name}</strong>
        <span class={underWay ? "pulse" : "state"}>{!underWay && t().callState[state]}</span>
      </header>
      <pre>
        <Highlighted language="json" code={spelt(call.arguments)} />
      </pre>
      {state === "waiting" && (
        <div class="buttons">
          <button type="button" disabled={busy} onClick={() => onDecide?.(false)}>
            {t().deny}
          </button>
          <button type="button" class="primary" disabled={busy} onClick={() => onDecide?.(true)}>
            {t().approve}
          </button>
        </div>
      )}
      {call.result !== undefined && (
        <details open={state === "failed"}>
          <summary>{call.truncated ? t().shortenedResult : t().result}</summary>
          {call.images?.map((url) => (
            <img key={url} src={url} alt="" />
          ))}
          <pre>{call.result}</pre>
        </details>
      )}
    </section>
  );
}
