import { useState } from "preact/hooks";
import { t } from "../i18n";
import { Markdown } from "../markdown/markdown";
import { CopyButton } from "../ui/copy-button";
import { count, rate } from "../ui/format";
import { IconButton } from "../ui/icon";
import { AttachmentList } from "./attachment-list";
import { type Attachment, type Chat, type Message, type Question, type Reply, tipBelow } from "./chat";
import { changeChat, saveChat } from "./store";
import { TextBox } from "./text-box";
import { ToolCallView } from "./tool-call";
import { ask, decide, regenerate } from "./turns";

interface Place {
  chat: Chat;
  busy: boolean;
  /** The message and its siblings. */
  versions: Message[];
}

function Versions({ chat, busy, versions, shown }: Place & { shown: Message }) {
  if (versions.length < 2) return null;
  const at = versions.indexOf(shown);
  const turnTo = (other: Message | undefined) => ({
    disabled: busy || !other,
    onClick: () => {
      if (other) changeChat(chat.id, (now) => ({ ...now, tip: tipBelow(now, other.id) }));
      saveChat(chat.id);
    },
  });
  return (
    <span class="versions">
      <IconButton icon="previous" label={t().previousVersion} {...turnTo(versions[at - 1])} />
      {at + 1} / {versions.length}
      <IconButton icon="next" label={t().nextVersion} {...turnTo(versions[at + 1])} />
    </span>
  );
}

export function QuestionView({ question, ...place }: Place & { question: Question }) {
  const [edited, setEdited] = useState<string | null>(null);
  const [removed, setRemoved] = useState<Attachment[]>([]);
  const files = question.attachments.filter((file) => !removed.includes(file));
  const remove = (file: Attachment) => setRemoved([...removed, file]);
  const cancel = () => {
    setEdited(null);
    setRemoved([]);
  };
  const sendable = !place.busy && (edited?.trim() !== "" || files.length > 0);
  const send = () => {
    if (edited === null || !sendable) return;
    ask(place.chat.id, question.parent, edited, files);
    cancel();
  };
  return (
    <article class="question" aria-label={t().you}>
      <AttachmentList files={files} onRemove={edited === null ? undefined : remove} />
      {edited === null ? (
        <>
          {question.text && <p class="bubble">{question.text}</p>}
          <footer>
            <Versions shown={question} {...place} />
            <CopyButton text={question.text} />
            <IconButton icon="edit" label={t().edit} disabled={place.busy} onClick={() => setEdited(question.text)} />
          </footer>
        </>
      ) : (
        <div class="editor">
          <TextBox label={t().edit} value={edited} onChange={setEdited} onSubmit={send} onEscape={cancel} />
          <div class="buttons">
            <button type="button" onClick={cancel}>
              {t().cancel}
            </button>
            <button type="button" class="primary" disabled={!sendable} onClick={send}>
              {t().send}
            </button>
          </div>
        </div>
      )}
    </article>
  );
}

function Thinking({ text, underWay }: { text: string; underWay: boolean }) {
  const [open, setOpen] = useState(false);
  return (
    <details class="thinking" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {underWay ? t().thinking : t().thought}
        {underWay && !open && <span class="glimpse">{text.slice(-80)}</span>}
      </summary>
      {open && <Markdown text={text} />}
    </details>
  );
}

function remarkOn({ finish, error, tokens, tokensPerSecond }: Reply): string {
  return [
    tokens !== undefined && t().tokens(count(tokens)),
    tokensPerSecond !== undefined && `${rate(tokensPerSecond)} tok/s`,
    finish === "length" && t().reachedLimit,
    !finish && !error && t().stopped,
  ]
    .filter(Boolean)
    .join(" · ");
}

export function ReplyView({ reply, ...place }: Place & { reply: Reply }) {
  const { chat, busy } = place;
  const last = chat.tip === reply.id;
  const streaming = busy && last && !reply.finish && !reply.error;
  const answering = reply.text !== "" || reply.calls.length > 0;
  return (
    <article class="reply" aria-label={t().assistant}>
      {reply.thinking && <Thinking text={reply.thinking} underWay={streaming && !answering} />}
      {reply.text && <Markdown text={reply.text} />}
      {reply.calls.map((call, index) => (
        <ToolCallView
          key={call.id}
          call={call}
          busy={busy && last}
          onDecide={last ? (approved) => decide(chat.id, reply, index, approved) : undefined}
        />
      ))}
      {reply.error && (
        <p class="error" role="alert">
          {reply.error}
        </p>
      )}
      {streaming ? (
        <footer class="pulse" />
      ) : (
        <footer>
          <Versions shown={reply} {...place} />
          {reply.text && <CopyButton text={reply.text} />}
          <IconButton icon="again" label={t().regenerate} disabled={busy} onClick={() => regenerate(chat.id, reply)} />
          <span class="remark">{remarkOn(reply)}</span>
        </footer>
      )}
    </article>
  );
}
