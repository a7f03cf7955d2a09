import { useSignal } from "@preact/signals";
import { ChatView } from "./chat/chat-view";
import { t } from "./i18n";
import { Monitor } from "./monitor/monitor";
import { route } from "./route";
import { needsKey } from "./server/api";
import { connection, telemetry } from "./server/status";
import { IconButton } from "./ui/icon";
import { KeyDialog } from "./ui/key-dialog";
import { Notice } from "./ui/notice";
import { Sidebar } from "./ui/sidebar";

export function App() {
  // Only a narrow screen hides the sidebar.
  const menuOpen = useSignal(false);
  const closeMenu = () => {
    menuOpen.value = false;
  };
  const place = route.value;
  return (
    <div class="frame" data-menu-open={menuOpen.value}>
      <Sidebar onLeave={closeMenu} />
      <button type="button" class="scrim" aria-label={t().close} onClick={closeMenu} />
      <main>
        <header class="bar">
          <IconButton
            icon="menu"
            label={t().menu}
            class="menu-button"
            onClick={() => {
              menuOpen.value = true;
            }}
          />
          <span class="model">{telemetry.value?.model.id}</span>
          <span class="connection" role="status" data-state={connection.value}>
            {t().connection[connection.value]}
          </span>
        </header>
        <Notice />
        {place.view === "monitor" ? <Monitor /> : <ChatView key={place.chat} id={place.chat} />}
      </main>
      {needsKey.value === "asking" && <KeyDialog />}
    </div>
  );
}
