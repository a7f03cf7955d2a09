import { useLayoutEffect, useRef } from "preact/hooks";
import { t } from "../i18n";
import { Logo } from "../ui/icon";
import { branchOf, type Chat } from "./chat";
import { Composer } from "./composer";
import { QuestionView, ReplyView } from "./messages";
import { chats } from "./store";
import { running } from "./turns";

/** Keeps the end in view as it grows, unless the reader has scrolled back. */
function useFollowing(messages: number) {
  const scroller = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element?.firstElementChild) return;
    following.current = true;
    let lastTop = element.scrollTop;
    element.onscroll = () => {
      const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
      if (atEnd || element.scrollTop < lastTop) following.current = atEnd;
      lastTop = element.scrollTop;
    };
    const observer = new ResizeObserver(() => {
      if (following.current) element.scrollTop = element.scrollHeight;
    });
    observer.observe(element.firstElementChild);
    return () => observer.disconnect();
  }, [messages]);
  return scroller;
}

function Transcript({ chat }: { chat: Chat }) {
  const scroller = useFollowing(chat.messages.length);
  const busy = running.value.has(chat.id);
  const byParent = Map.groupBy(chat.messages, ({ parent }) => parent);
  return (
    <div class="scroller" ref={scroller}>
      <div class="transcript" role="log" aria-busy={busy}>
        {branchOf(chat).map((message) => {
          const place = { chat, busy, versions: byParent.get(message.parent) ?? [] };
          return message.role === "user" ? (
            <QuestionView key={message.id} question={message} {...place} />
          ) : (
            <ReplyView key={message.id} reply={message} {...place} />
          );
        })}
      </div>
    </div>
  );
}

export function ChatView({ id }: { id: string | null }) {
  const chat = id === null ? undefined : chats.value.get(id);
  return (
    <>
      {chat ? (
        <Transcript chat={chat} />
      ) : (
        <div class="welcome">
          <Logo />
          <h1>{t().welcome}</h1>
          <p>{t().privacy}</p>
        </div>
      )}
      <Composer chat={chat} />
    </>
  );
}
