import { useEffect, useRef, useState } from "preact/hooks";
import { exportAll, importAll } from "../chat/transfer";
import { t } from "../i18n";
import { messageOf } from "../server/api";
import { mcpState, noMcp } from "../server/mcp";
import { changeSettings, efforts, languages, settings, themes } from "../settings";
import { Dialog } from "./dialog";

interface ChoiceProps<Name, Value extends string> {
  name: Name;
  label: string;
  values: readonly Value[];
  labels: Record<Value, string>;
}

function Choice<Value extends string>({
  name,
  label,
  values,
  labels,
}: ChoiceProps<"theme" | "language" | "effort", Value>) {
  return (
    <label>
      {label}
      <select value={settings.value[name]} onChange={(event) => changeSettings({ [name]: event.currentTarget.value })}>
        {values.map((value) => (
          <option key={value} value={value}>
            {labels[value]}
          </option>
        ))}
      </select>
    </label>
  );
}

const ranges = {
  temperature: { min: 0, max: 2, step: "any" },
  top_p: { min: 0, max: 1, step: "any" },
  top_k: { min: 0, step: 1 },
  max_tokens: { min: 1, step: 1 },
};

/** A value that is out of range is pointed out, and not taken. */
function Override({ name, label }: { name: keyof typeof ranges; label: string }) {
  return (
    <label>
      {label}
      <input
        type="number"
        {...ranges[name]}
        placeholder={t().serverDefault}
        defaultValue={settings.value[name]?.toString() ?? ""}
        onChange={({ currentTarget: box }) => {
          if (box.reportValidity()) changeSettings({ [name]: box.value === "" ? null : box.valueAsNumber });
        }}
      />
    </label>
  );
}

function Tools() {
  const [{ servers }, setMcp] = useState(noMcp);
  useEffect(() => {
    mcpState().then(setMcp);
  }, []);
  if (servers.length === 0) return null;
  return (
    <>
      <label class="check">
        <input
          type="checkbox"
          checked={settings.value.tools}
          onChange={(event) => changeSettings({ tools: event.currentTarget.checked })}
        />
        {t().offerTools}
      </label>
      <ul class="servers">
        {servers.map(({ name, status, error, tools }) => (
          <li key={name}>
            <strong>{name}</strong> {t().serverState[status]} · {error ?? tools.map((tool) => tool.name).join(", ")}
          </li>
        ))}
      </ul>
    </>
  );
}

function Transfer() {
  const picker = useRef<HTMLInputElement>(null);
  const [outcome, setOutcome] = useState("");
  return (
    <div class="buttons">
      <output>{outcome}</output>
      <button type="button" onClick={() => picker.current?.click()}>
        {t().importChats}
      </button>
      <button type="button" onClick={exportAll}>
        {t().exportChats}
      </button>
      <input
        ref={picker}
        type="file"
        accept=".json"
        hidden
        onChange={({ currentTarget }) => {
          const file = currentTarget.files?.[0];
          currentTarget.value = "";
          if (file) importAll(file).then(t().imported, messageOf).then(setOutcome);
        }}
      />
    </div>
  );
}

export function SettingsDialog({ onClose }: { onClose: () => void }) {
  const languageNames = { system: t().themes.system, en: "English", "zh-Hans": "简体中文", "zh-Hant": "繁體中文" };
  return (
    <Dialog title={t().settings} onClose={onClose}>
      <div class="fields">
        <Choice name="language" label={t().language} values={languages} labels={languageNames} />
        <Choice name="theme" label={t().theme} values={themes} labels={t().themes} />
        <Choice name="effort" label={t().effort} values={efforts} labels={t().efforts} />
        <Override name="max_tokens" label={t().maxTokens} />
        <Override name="temperature" label={t().temperature} />
        <div class="fields">
          <Override name="top_p" label="Top-p" />
          <Override name="top_k" label="Top-k" />
        </div>
      </div>
      <label>
        {t().systemPrompt}
        <textarea
          rows={3}
          value={settings.value.system}
          onInput={(event) => changeSettings({ system: event.currentTarget.value })}
        />
      </label>
      <Tools />
      <Transfer />
    </Dialog>
  );
}
