import { signal } from "@preact/signals";
import { t } from "../i18n";
import { IconButton } from "./icon";

const notices = signal<string[]>([]);

/** Shows a problem until it is closed. */
export function notify(text: string) {
  if (!notices.value.includes(text)) notices.value = [...notices.value, text];
}

export function Notice() {
  const close = () => {
    notices.value = [];
  };
  if (notices.value.length === 0) return null;
  return (
    <div class="notice" role="alert">
      <span>{notices.value.join("\n")}</span>
      <IconButton icon="close" label={t().close} onClick={close} />
    </div>
  );
}
