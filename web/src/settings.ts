import { signal } from "@preact/signals";
import * as v from "valibot";

export const themes = ["system", "light", "dark"] as const;
export const languages = ["system", "en", "zh-Hans", "zh-Hant"] as const;
export const efforts = ["default", "none", "low", "medium", "high"] as const;

/** Null leaves it to the server. */
const override = v.fallback(v.nullable(v.number()), null);

// Each falls back alone, so settings from any release can be read.
const Settings = v.object({
  version: v.fallback(v.literal(1), 1),
  theme: v.fallback(v.picklist(themes), "system"),
  language: v.fallback(v.picklist(languages), "system"),
  system: v.fallback(v.string(), ""),
  effort: v.fallback(v.picklist(efforts), "default"),
  temperature: override,
  top_p: override,
  top_k: override,
  max_tokens: override,
  tools: v.fallback(v.boolean(), true),
  key: v.fallback(v.string(), ""),
});
export type Settings = v.InferOutput<typeof Settings>;

const storageName = "varve.settings";

function stored(): Settings {
  const read = v.safeParse(v.pipe(v.string(), v.parseJson(), Settings), localStorage.getItem(storageName));
  return read.success ? read.output : v.parse(Settings, {});
}

export const settings = signal(stored());
addEventListener("storage", () => {
  settings.value = stored();
});

export function changeSettings(change: Partial<Settings>) {
  settings.value = { ...settings.value, ...change };
  localStorage.setItem(storageName, JSON.stringify(settings.value));
}
