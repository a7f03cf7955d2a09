import "temml/dist/Temml-STIX2.css";
import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/chat.css";
import "./styles/markdown.css";
import "./styles/monitor.css";

import { effect } from "@preact/signals";
import { render } from "preact";
import { App } from "./app";
import { loadChats } from "./chat/store";
import { language } from "./i18n";
import { watchServer } from "./server/status";
import { settings } from "./settings";

effect(() => {
  document.documentElement.lang = language.value;
  document.documentElement.dataset.theme = settings.value.theme;
});
watchServer();
await loadChats();
render(<App />, document.body);
