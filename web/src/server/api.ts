import { signal } from "@preact/signals";
import { t } from "../i18n";
import { settings } from "../settings";

export class ApiError extends Error {
  /** Null if the server did not answer. */
  readonly status: number | null;

  constructor(status: number | null, message: string) {
    super(message);
    this.status = status;
  }
}

/** Null unless the server has refused the key. */
export const needsKey = signal<"asking" | "put off" | null>(null);

interface Call {
  /** JSON text, which makes it a POST. */
  body?: string;
  abort?: AbortSignal;
  key?: string;
}

/** Throws ApiError unless the answer is a success. `path` is relative to the page. */
export async function call(path: string, { body, abort, key = settings.peek().key }: Call = {}): Promise<Response> {
  // Not Authorization, which a proxy in front may want for a password of its own. A header is bytes, not text.
  const keyBytes = String.fromCharCode(...new TextEncoder().encode(key));
  const response = await fetch(path, {
    method: body === undefined ? "GET" : "POST",
    headers: { "Content-Type": "application/json", "x-api-key": keyBytes },
    body,
    signal: abort,
  }).catch(() => {
    throw new ApiError(null, t().unreachable);
  });
  if (response.ok) return response;
  if (response.status === 401) needsKey.value = "asking";
  const refusal = await response.json().catch(() => null);
  throw new ApiError(response.status, refusal?.error?.message ?? `HTTP ${response.status}`);
}

export async function callForJson<Answer>(path: string, options?: Call): Promise<Answer> {
  return (await call(path, options)).json();
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
