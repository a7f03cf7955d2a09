// Reading the files that a user picks. Each function throws an Error that says what is wrong with the file.

import { t } from "../i18n";
import { takesImages } from "../server/status";
import type { Attachment } from "./chat";

const mostAttachedMiB = 8;
const imageTypes = ["image/png", "image/jpeg", "image/webp", "image/gif"];

export function checkSize(file: File, mostMiB: number) {
  if (file.size > mostMiB * 2 ** 20) throw new Error(t().fileTooLarge(file.name, mostMiB));
}

/** UTF-8, or UTF-16 with a byte-order mark. */
export async function readText(file: File): Promise<string> {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(t().notText(file.name));
  }
  if (text.includes("\0")) throw new Error(t().notText(file.name));
  return text.replace(/\r\n?/g, "\n");
}

function readDataUrl(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export async function readAttachment(file: File): Promise<Attachment> {
  checkSize(file, mostAttachedMiB);
  if (!imageTypes.includes(file.type)) return { kind: "text", name: file.name, text: await readText(file) };
  if (!(await takesImages())) throw new Error(t().noImages(file.name));
  // The server would refuse every later turn of the chat too.
  const bitmap = await createImageBitmap(file).catch(() => Promise.reject(new Error(t().badImage(file.name))));
  bitmap.close();
  return { kind: "image", name: file.name, url: await readDataUrl(file) };
}
