import { useEffect, useState } from "preact/hooks";
import { callForJson } from "../server/api";
import { poll } from "../server/poll";

/** A route's latest answer. It keeps the last through a failure, which the bar at the top reports. */
export function usePolled<Answer>(path: string): Answer | null {
  const [answer, setAnswer] = useState<Answer | null>(null);
  useEffect(() => poll(2000, () => callForJson<Answer>(path).then(setAnswer, () => {})), [path]);
  return answer;
}
