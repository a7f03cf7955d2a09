import { needsKey } from "./api";

/** Calls `look` again and again, while the page is in view and let in. Returns what stops it. */
export function poll(milliseconds: number, look: () => Promise<void>): () => void {
  let stopped = false;
  const turn = async () => {
    if (stopped) return;
    if (!document.hidden && !needsKey.peek()) await look();
    setTimeout(turn, milliseconds);
  };
  turn();
  return () => {
    stopped = true;
  };
}
