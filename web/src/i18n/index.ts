import { computed } from "@preact/signals";
import { settings } from "../settings";
import { en } from "./en";
import { zhHans } from "./zh-hans";
import { zhHant } from "./zh-hant";

const words = { en, "zh-Hans": zhHans, "zh-Hant": zhHant };

/** The first of the browser's languages that the page speaks. zh-TW and zh-HK imply their script. */
function browserLanguage(): keyof typeof words {
  const tag = navigator.languages.find((each) => /^(en|zh)\b/.test(each));
  if (!tag?.startsWith("zh")) return "en";
  return new Intl.Locale(tag).maximize().script === "Hant" ? "zh-Hant" : "zh-Hans";
}

export const language = computed(() =>
  settings.value.language === "system" ? browserLanguage() : settings.value.language,
);

/** The page's words. A component that calls this is drawn again when the language changes. */
export const t = () => words[language.value];
