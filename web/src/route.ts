import { signal } from "@preact/signals";

/** `chat` is null for one that has not begun. */
export type Route = { view: "monitor" } | { view: "chat"; chat: string | null };

export const monitorLink = "#/monitor";
export const chatLink = (id: string | null) => (id === null ? "#/" : `#/chat/${id}`);

function current(): Route {
  if (location.hash === monitorLink) return { view: "monitor" };
  return { view: "chat", chat: /^#\/chat\/(\w+)$/.exec(location.hash)?.[1] ?? null };
}

export const route = signal(current());
addEventListener("hashchange", () => {
  route.value = current();
});

export function openChat(id: string | null) {
  location.hash = chatLink(id);
}
