// Chats to files, and back.

import * as v from "valibot";
import { t } from "../i18n";
import { messageOf } from "../server/api";
import { branchOf, Chat, formatVersion, type Message, merged } from "./chat";
import { checkSize, readText } from "./files";
import { fenced, textWithFiles } from "./request";
import { chats, putChat, saveChat } from "./store";

const format = "varve-chats";
const mostImportedMiB = 256;

function download(name: string, type: string, text: string) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function paragraphsOf(message: Message): string[] {
  if (message.role === "user") {
    const images = message.attachments.filter(({ kind }) => kind === "image").map(({ name }) => `[${name}]`);
    return [`## ${t().you}`, ...images, textWithFiles(message)];
  }
  const calls = message.calls.flatMap((call) => [
    `${call.name} (${t().callState[call.state]})`,
    fenced(call.arguments),
    call.result ? fenced(call.result) : "",
  ]);
  const thinking = message.thinking ? message.thinking.replace(/^/gm, "> ") : "";
  return [`## ${t().assistant}`, thinking, message.text, ...calls];
}

/** The branch in view. */
export function exportMarkdown(chat: Chat) {
  const paragraphs = [`# ${chat.title}`, ...branchOf(chat).flatMap(paragraphsOf)].filter(Boolean);
  download(`${chat.title}.md`, "text/markdown", `${paragraphs.join("\n\n")}\n`);
}

export function exportAll() {
  const archive = { format, version: formatVersion, chats: [...chats.value.values()] };
  download(`${format}.json`, "application/json", JSON.stringify(archive, null, 2));
}

function parseArchive(text: string): Chat[] {
  const archive = v.parse(v.looseObject({ format: v.literal(format), version: v.number() }), JSON.parse(text));
  if (archive.version > formatVersion) throw new Error(t().newerFormat);
  return v.parse(v.array(Chat), archive.chats);
}

/** Adds all of a file of `exportAll` to what is here, or throws and adds nothing. Returns the number of chats. */
export async function importAll(file: File): Promise<number> {
  checkSize(file, mostImportedMiB);
  const text = await readText(file);
  let imported: Chat[];
  try {
    imported = parseArchive(text);
  } catch (error) {
    throw new Error(t().notAnArchive(file.name, messageOf(error).slice(0, 200)));
  }
  for (const chat of imported) {
    const own = chats.value.get(chat.id);
    putChat(own && own.updated >= chat.updated ? merged(own, chat) : merged(chat, own));
  }
  await Promise.all(imported.map(({ id }) => saveChat(id)));
  return imported.length;
}
