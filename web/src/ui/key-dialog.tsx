import { useState } from "preact/hooks";
import { t } from "../i18n";
import { ApiError, call, messageOf, needsKey } from "../server/api";
import { changeSettings } from "../settings";
import { Dialog } from "./dialog";

/** Closing it gives time to read the saved chats; the next refusal of a request opens it again. */
export function KeyDialog() {
  const [typed, setTyped] = useState("");
  const [problem, setProblem] = useState("");

  const submit = async (event: Event) => {
    event.preventDefault();
    const key = typed.trim();
    try {
      await call("v1/models", { key });
    } catch (error) {
      const status = error instanceof ApiError ? error.status : null;
      // The key is checked before a model that is still loading is missed.
      if (status !== 503) return setProblem(status === 401 ? t().wrongKey : messageOf(error));
    }
    changeSettings({ key });
    needsKey.value = null;
  };
  const putOff = () => {
    needsKey.value = "put off";
  };
  return (
    <Dialog title={t().apiKey} onClose={putOff}>
      <form onSubmit={submit}>
        <p>{t().keyNeeded}</p>
        <input
          type="password"
          aria-label={t().apiKey}
          autocomplete="current-password"
          required
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        {problem && (
          <p class="error" role="alert">
            {problem}
          </p>
        )}
        <div class="buttons">
          <button type="submit" class="primary">
            {t().connect}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
