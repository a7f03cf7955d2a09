import { useState } from "preact/hooks";
import { t } from "../i18n";
import { IconButton } from "./icon";

/** Not by `navigator.clipboard`, which a page over plain HTTP lacks. */
function copy(text: string): boolean {
  const supply = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", supply);
  return copied;
}

export function CopyButton({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  const onClick = () => {
    setCopied(copy(text));
    setTimeout(() => setCopied(false), 1500);
  };
  return <IconButton icon={copied ? "done" : "copy"} label={copied ? t().copied : t().copy} onClick={onClick} />;
}
