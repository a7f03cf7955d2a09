// The chats, in memory and in the browser's IndexedDB.

import { signal } from "@preact/signals";
import { openDB } from "idb";
import * as v from "valibot";
import { t } from "../i18n";
import { messageOf } from "../server/api";
import { notify } from "../ui/notice";
import { Chat, merged } from "./chat";

export const chats = signal<ReadonlyMap<string, Chat>>(new Map());

const database = openDB("varve", 1, { upgrade: (created) => created.createObjectStore("chats", { keyPath: "id" }) });

/** A chat goes on in memory if it cannot be stored. */
async function reporting(work: () => Promise<unknown>) {
  await work().catch((error) => notify(t().storageFailed(messageOf(error))));
}

export const loadChats = () =>
  reporting(async () => {
    const records: unknown[] = await (await database).getAll("chats");
    const readable = records.filter((record) => v.is(Chat, record));
    chats.value = new Map(readable.map((chat) => [chat.id, chat]));
    if (readable.length < records.length) notify(t().unreadableChats(records.length - readable.length));
  });

/** In memory only, until `saveChat`. */
export function putChat(chat: Chat) {
  chats.value = new Map(chats.value).set(chat.id, chat);
}

/** Does nothing to one that has been deleted. */
export function changeChat(id: string, change: (chat: Chat) => Chat) {
  const chat = chats.value.get(id);
  if (chat) putChat(change(chat));
}

/** It keeps what another tab has added to the same chat. */
export const saveChat = (id: string) =>
  reporting(async () => {
    const { store, done } = (await database).transaction("chats", "readwrite");
    const stored: unknown = await store.get(id);
    const chat = chats.value.get(id);
    if (chat) await Promise.all([store.put(merged(chat, v.is(Chat, stored) ? stored : undefined)), done]);
  });

export const deleteChat = (id: string) =>
  reporting(async () => {
    chats.value = new Map([...chats.value].filter(([other]) => other !== id));
    await (await database).delete("chats", id);
  });
