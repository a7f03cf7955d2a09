import { t } from "../i18n";
import { Card } from "./card";
import { usePolled } from "./polled";

interface PlanAnswer {
  choices: { subject: string; value: string; reason: string }[];
  warnings: string[];
}

/** In the server's own words, which are English. */
export function Plan() {
  const plan = usePolled<PlanAnswer>("api/plan");
  if (!plan?.choices.length) return null;
  return (
    <Card title={t().plan}>
      {plan.warnings.map((warning) => (
        <p key={warning} class="warning" lang="en">
          {warning}
        </p>
      ))}
      <dl class="plan" lang="en">
        {plan.choices.map(({ subject, value, reason }) => (
          <div key={subject + value}>
            <dt>{subject}</dt>
            <dd>
              {value}
              <small>{reason}</small>
            </dd>
          </div>
        ))}
      </dl>
    </Card>
  );
}
