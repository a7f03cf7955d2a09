import { signal } from "@preact/signals";
import { useRef } from "preact/hooks";
import { t } from "../i18n";
import { openChat } from "../route";
import { messageOf } from "../server/api";
import { IconButton } from "../ui/icon";
import { notify } from "../ui/notice";
import { AttachmentList } from "./attachment-list";
import type { Attachment, Chat } from "./chat";
import { readAttachment } from "./files";
import { TextBox } from "./text-box";
import { ask, beginChat, running, stop } from "./turns";

interface Draft {
  text: string;
  files: Attachment[];
}

/** By chat, so that a look at another or at the monitor loses nothing. */
const drafts = signal<Record<string, Draft>>({});

export function Composer({ chat }: { chat: Chat | undefined }) {
  const picker = useRef<HTMLInputElement>(null);
  const name = `draft ${chat?.id}`;
  const draft = () => drafts.value[name] ?? { text: "", files: [] };
  const change = (part: Partial<Draft>) => {
    drafts.value = { ...drafts.value, [name]: { ...draft(), ...part } };
  };
  const { text, files } = draft();
  const busy = chat !== undefined && running.value.has(chat.id);
  const empty = text.trim() === "" && files.length === 0;

  const send = () => {
    if (busy || empty) return;
    const id = chat?.id ?? beginChat(text.trim() || (files[0]?.name ?? ""));
    change({ text: "", files: [] });
    ask(id, chat?.tip ?? null, text, files);
    openChat(id);
  };
  const attach = async (picked: FileList | null | undefined) => {
    for (const file of Array.from(picked ?? [])) {
      await readAttachment(file).then(
        (attachment) => change({ files: [...draft().files, attachment] }),
        (error) => notify(messageOf(error)),
      );
    }
  };
  const takeFiles = (event: Event, transfer: DataTransfer | null) => {
    // An office program puts a picture of its text beside the text.
    if (!transfer?.files.length || transfer.types.includes("text/rtf")) return;
    event.preventDefault();
    attach(transfer.files);
  };

  return (
    <form
      class="composer"
      onSubmit={(event) => event.preventDefault()}
      onPaste={(event) => takeFiles(event, event.clipboardData)}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => takeFiles(event, event.dataTransfer)}
    >
      <AttachmentList files={files} onRemove={(file) => change({ files: files.filter((other) => other !== file) })} />
      <div class="row">
        <IconButton icon="attach" label={t().attach} onClick={() => picker.current?.click()} />
        <TextBox
          label={t().message}
          value={text}
          onChange={(typed) => change({ text: typed })}
          onSubmit={send}
          onEscape={() => chat && stop(chat.id)}
        />
        {busy ? (
          <IconButton icon="stop" label={t().stop} class="primary" onClick={() => stop(chat.id)} />
        ) : (
          <IconButton icon="send" label={t().send} class="primary" disabled={empty} onClick={send} />
        )}
      </div>
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          attach(currentTarget.files);
          currentTarget.value = "";
        }}
      />
    </form>
  );
}
