import { t } from "../i18n";
import { telemetry } from "../server/status";
import { gib, percent, rate } from "../ui/format";
import { colours } from "./card";
import { Conversations } from "./conversations";
import { ExpertMap } from "./expert-map";
import { Plan } from "./plan";
import { Plot } from "./plot";
import { Requests } from "./requests";

export function Monitor() {
  const now = telemetry.value;
  if (!now) return null;
  const onCards = now.devices.reduce((sum, { mem_used }) => sum + mem_used, 0);
  return (
    <div class="scroller">
      <div class="monitor">
        <div class="plots">
          <Plot title={t().replySpeed} figure="writing" colour={colours.amber} format={rate} note="tok/s" />
          <Plot title={t().promptSpeed} figure="reading" colour={colours.teal} format={rate} note="tok/s" />
          <Plot
            title={t().hitRate}
            figure="hitRate"
            colour={colours.violet}
            format={percent}
            most={1}
            note={onCards > 0 ? t().onCards(gib(onCards)) : t().noCard}
          />
          <Plot
            title={t().ram}
            figure="ram"
            colour={colours.grey}
            format={gib}
            most={now.ram.total}
            note={`/ ${gib(now.ram.total)}`}
          />
        </div>
        <ExpertMap />
        <Requests now={now} />
        <div class="pair">
          <Conversations />
          <Plan />
        </div>
      </div>
    </div>
  );
}
