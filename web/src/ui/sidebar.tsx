import { useState } from "preact/hooks";
import { ChatList } from "../chat/chat-list";
import { t } from "../i18n";
import { chatLink, monitorLink, route } from "../route";
import { Icon, Logo } from "./icon";
import { SettingsDialog } from "./settings-dialog";

export function Sidebar({ onLeave }: { onLeave: () => void }) {
  const [settingsOpen, setSettingsOpen] = useState(false);
  const place = route.value;
  return (
    <nav class="sidebar">
      <div class="brand">
        <Logo />
        Varve
      </div>
      <a href={chatLink(null)} aria-current={place.view === "chat" && !place.chat && "page"} onClick={onLeave}>
        <Icon name="new" />
        {t().newChat}
      </a>
      <a href={monitorLink} aria-current={place.view === "monitor" && "page"} onClick={onLeave}>
        <Icon name="monitor" />
        {t().monitor}
      </a>
      <button type="button" onClick={() => setSettingsOpen(true)}>
        <Icon name="settings" />
        {t().settings}
      </button>
      <ChatList onLeave={onLeave} />
      {settingsOpen && <SettingsDialog onClose={() => setSettingsOpen(false)} />}
    </nav>
  );
}
