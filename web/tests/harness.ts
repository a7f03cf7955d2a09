import { readFile } from "node:fs/promises";
import { test as base, expect, type Locator, type Page } from "@playwright/test";
import { startVarve, type Varve } from "./varve";

interface OwnFixtures {
  /** Starts a server that ends with the test. */
  start: typeof startVarve;
  /** The Chat Completions requests that the page has sent. */
  sent: SentRequest[];
}

interface SentRequest extends Record<string, unknown> {
  messages: { role: string; content: unknown }[];
}

/** Each test also fails on an exception in the page, a breach of its policy, or a request to any other host. */
export const test = base.extend<OwnFixtures, { varve: Varve }>({
  varve: [
    async ({ browserName: _ }, use) => {
      const varve = await startVarve();
      await use(varve);
      await varve.stop();
    },
    { scope: "worker" },
  ],
  start: async ({ browserName: _ }, use) => {
    const started: Varve[] = [];
    await use(async (...options) => {
      const varve = await startVarve(...options);
      started.push(varve);
      return varve;
    });
    for (const varve of started) await varve.stop();
  },
  page: async ({ page }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => {
      if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
    });
    page.on("request", (request) => {
      if (!/^(data:|https?:\/\/varve\.test:)/.test(request.url())) faults.push(`requested ${request.url()}`);
    });
    await use(page);
    expect(faults).toEqual([]);
  },
  sent: async ({ page }, use) => {
    const sent: SentRequest[] = [];
    page.on("request", (request) => {
      if (request.url().endsWith("/v1/chat/completions")) sent.push(request.postDataJSON());
    });
    await use(sent);
  },
});

export { expect };

export const button = (within: Page | Locator, name: string) => within.getByRole("button", { name, exact: true });
export const messageBox = (page: Page) => page.getByRole("textbox", { name: "Message" });
export const replies = (page: Page) => page.getByRole("article", { name: "Assistant" });
export const questions = (page: Page) => page.getByRole("article", { name: "You" });
export const chatLinks = (page: Page) => page.getByRole("list", { name: "Chats" }).getByRole("link");

/** Opens the page with short, greedy replies and no thinking, unless the test has changed that since. */
export async function visit(page: Page, url: string) {
  await page.addInitScript(() => {
    localStorage["varve.settings"] ??= JSON.stringify({ version: 1, max_tokens: 12, temperature: 0, effort: "none" });
  });
  await page.goto(url);
}

/** Does something that leads to a reply, and waits for its end. */
export async function awaitingReply(page: Page, action: () => Promise<void>) {
  await Promise.all([page.waitForRequest("**/v1/chat/completions"), action()]);
  await expect(page.getByRole("log")).toHaveAttribute("aria-busy", "false");
}

export async function say(page: Page, text: string) {
  await messageBox(page).fill(text);
  await awaitingReply(page, () => button(page, "Send").click());
}

/** Stands in for the next reply only, since the tiny model cannot write Markdown or call a tool. */
export async function nextReply(page: Page, deltas: object[], finish: string | null = "stop") {
  const choices = [...deltas.map((delta) => ({ delta, finish_reason: null })), { delta: {}, finish_reason: finish }];
  const events = [...choices.map((choice) => JSON.stringify({ choices: [choice] })), ...(finish ? ["[DONE]"] : [])];
  const body = events.map((data) => `data: ${data}\n\n`).join("");
  await page.route("**/v1/chat/completions", (route) => route.fulfill({ contentType: "text/event-stream", body }), {
    times: 1,
  });
}

export async function downloaded(page: Page, from: Locator): Promise<string> {
  const [download] = await Promise.all([page.waitForEvent("download"), from.click()]);
  return readFile(await download.path(), "utf8");
}

export async function pick(page: Page, from: Locator, name: string, buffer: Buffer, mimeType = "text/plain") {
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), from.click()]);
  await chooser.setFiles({ name, mimeType, buffer });
}
