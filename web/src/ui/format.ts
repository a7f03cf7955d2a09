import { language } from "../i18n";

const withDigits = (value: number, digits: number) =>
  value.toLocaleString(language.value, { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = (value: number) => withDigits(value, 0);
export const rate = (value: number) => withDigits(value, value < 100 ? 1 : 0);
export const percent = (share: number) => `${withDigits(100 * share, 1)}%`;
export const gib = (bytes: number) => `${withDigits(bytes / 2 ** 30, 1)} GiB`;
export const duration = (ms: number) => (ms < 1000 ? `${count(ms)} ms` : `${withDigits(ms / 1000, 1)} s`);
export const clock = (seconds: number) =>
  new Date(1000 * seconds).toLocaleTimeString(language.value, { hourCycle: "h23" });
