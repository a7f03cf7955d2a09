import { t } from "../i18n";
import { count } from "../ui/format";
import { Bar, Card, colours, Legend } from "./card";
import { usePolled } from "./polled";

interface Conversation {
  tokens: number;
  shared_tokens: number;
  checkpoints: number;
}

export function Conversations() {
  const conversations = usePolled<{ conversations: Conversation[] }>("api/conversations")?.conversations ?? [];
  const longest = Math.max(...conversations.map(({ tokens }) => tokens));
  const shared = { label: t().shared, colour: colours.grey };
  const own = { label: t().own, colour: colours.teal };
  const rows = conversations.map(({ tokens, shared_tokens, checkpoints }, place) => ({
    place,
    tokens,
    checkpoints,
    parts: [
      { ...shared, label: `${shared.label} ${count(shared_tokens)}`, size: shared_tokens },
      { ...own, label: `${own.label} ${count(tokens - shared_tokens)}`, size: tokens - shared_tokens },
    ],
  }));
  return (
    <Card title={t().cachedConversations} aside={<Legend parts={[shared, own]} />}>
      {rows.length === 0 ? (
        <p class="quiet">{t().noneYet}</p>
      ) : (
        <table class="figures">
          <thead>
            <tr>
              <th>{t().tokensHeading}</th>
              <th>{t().checkpoints}</th>
              <td class="wide" />
            </tr>
          </thead>
          <tbody>
            {rows.map(({ place, tokens, checkpoints, parts }) => (
              <tr key={place}>
                <td>{count(tokens)}</td>
                <td>{count(checkpoints)}</td>
                <td class="wide">
                  <Bar parts={parts} whole={longest} />
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </Card>
  );
}
