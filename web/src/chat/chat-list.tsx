import { useState } from "preact/hooks";
import { t } from "../i18n";
import { chatLink, openChat, route } from "../route";
import { IconButton } from "../ui/icon";
import { type Chat, matches } from "./chat";
import { changeChat, chats, deleteChat, saveChat } from "./store";
import { exportMarkdown } from "./transfer";
import { stop } from "./turns";

function rename(chat: Chat) {
  const title = prompt(t().rename, chat.title)?.trim();
  if (!title) return;
  changeChat(chat.id, (now) => ({ ...now, title }));
  saveChat(chat.id);
}

function remove(chat: Chat) {
  if (!confirm(t().confirmDelete(chat.title))) return;
  stop(chat.id);
  deleteChat(chat.id);
  openChat(null);
}

export function ChatList({ onLeave }: { onLeave: () => void }) {
  const [query, setQuery] = useState("");
  const open = route.value.view === "chat" ? route.value.chat : null;
  const found = [...chats.value.values()]
    .filter((chat) => query === "" || matches(chat, query))
    .sort((a, b) => b.updated - a.updated);
  return (
    <>
      <input
        type="search"
        aria-label={t().search}
        placeholder={t().search}
        value={query}
        onInput={(event) => setQuery(event.currentTarget.value)}
      />
      <ul class="chat-list" aria-label={t().chats}>
        {found.map((chat) => (
          <li key={chat.id}>
            <a href={chatLink(chat.id)} aria-current={chat.id === open && "page"} onClick={onLeave}>
              {chat.title}
            </a>
            {chat.id === open && (
              <>
                <IconButton icon="edit" label={t().rename} onClick={() => rename(chat)} />
                <IconButton icon="download" label={t().exportMarkdown} onClick={() => exportMarkdown(chat)} />
                <IconButton icon="delete" label={t().delete} onClick={() => remove(chat)} />
              </>
            )}
          </li>
        ))}
        {found.length === 0 && query !== "" && <li class="none">{t().nothingFound}</li>}
      </ul>
    </>
  );
}
