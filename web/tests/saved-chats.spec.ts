import { readFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import {
  button,
  chatLinks,
  downloaded,
  expect,
  nextReply,
  pick,
  questions,
  replies,
  say,
  test,
  visit,
} from "./harness";

// Never change this file: every release must open it.
const archive = readFileSync(new URL("fixtures/chats-version-1.json", import.meta.url), "utf8");

const importFile = (page: Page, bytes: Buffer) => pick(page, button(page, "Import chats"), "chats.json", bytes);

test.beforeEach(({ page, varve }) => visit(page, varve.url));

test("chats outlast a reload, and can be searched, renamed and deleted", async ({ page }) => {
  await nextReply(page, [{ content: "Sediment 沉积 settles." }]);
  await say(page, "Lakes");
  await page.getByRole("link", { name: "New chat" }).click();
  await expect(questions(page)).toHaveCount(0);
  await say(page, "Rivers");
  await page.reload();
  await expect(chatLinks(page)).toHaveText(["Rivers", "Lakes"]);
  await expect(questions(page)).toHaveText("Rivers");

  await page.getByRole("searchbox").fill("沉积 SEDIMENT");
  await expect(chatLinks(page)).toHaveText(["Lakes"]);
  await chatLinks(page).click();
  await expect(questions(page)).toHaveText("Lakes");
  await page.getByRole("searchbox").fill("");
  page.once("dialog", (dialog) => dialog.accept("Varves"));
  await button(page, "Rename").click();
  await chatLinks(page).first().click();
  await expect(questions(page)).toHaveText("Rivers");
  page.once("dialog", (dialog) => dialog.accept());
  await button(page, "Delete").click();
  await say(page, "Seas");
  await page.reload();
  await expect(chatLinks(page)).toHaveText(["Seas", "Varves"]);
});

test("two tabs on one chat keep each other's messages", async ({ page, context }) => {
  await say(page, "Start");
  const other = await context.newPage();
  await other.goto(page.url());
  await say(other, "From the other tab");
  await say(page, "From this tab");
  await page.reload();
  await button(page, "Next version").click();
  await expect(questions(page).last()).toContainText("From the other tab");
});

test("version 1 opens however it was saved, and is exported whole", async ({ page }) => {
  await button(page, "Settings").click();
  await importFile(page, Buffer.from(`\ufeff${archive.replaceAll("\n", "\r\n")}`, "utf16le"));
  await expect(page.getByRole("dialog")).toContainText("Chats imported: 1");
  await importFile(page, Buffer.from(archive));
  expect(JSON.parse(await downloaded(page, button(page, "Export all chats")))).toEqual(JSON.parse(archive));

  await page.reload();
  await chatLinks(page).click();
  await expect(replies(page).last().locator("strong")).toHaveText("412");
  expect((await downloaded(page, button(page, "Export as Markdown"))).split("\n\n")).toEqual([
    "# Lake beds",
    "## You",
    "core.csv:\n```\ndepth,年\n1,2\n```",
    "How many layers?",
    "## Assistant",
    "> Count them.",
    "lab__count (done)",
    '```\n{"core": 1}\n```',
    "```\n412\n```",
    "## Assistant",
    "There are **412**.\n",
  ]);
});

test("a file that is not a whole archive is refused with the reason", async ({ page }) => {
  await button(page, "Settings").click();
  for (const [text, reason] of [
    [archive.slice(0, 200), "JSON"],
    ['{"conversations": []}', '"format"'],
    [archive.replace('"version": 1', '"version": 2'), "a newer release"],
    [archive.replace('"parent": null', '"parent": "m4"'), "after its parent"],
  ] as const) {
    await importFile(page, Buffer.from(text));
    await expect(page.locator("output")).toContainText(reason);
  }
  await expect(page.locator(".chat-list li")).toHaveCount(0);
});

test("a stored chat of version 1 opens, and one from a later release is left alone", async ({ page }) => {
  const records = [JSON.parse(archive).chats[0], { version: 2, id: "later" }];
  await say(page, "Hello");
  await page.evaluate(async (chats) => {
    const opening = indexedDB.open("varve");
    await new Promise((done) => opening.addEventListener("success", done));
    const change = opening.result.transaction("chats", "readwrite");
    for (const chat of chats) change.objectStore("chats").put(chat);
    await new Promise((done) => change.addEventListener("complete", done));
  }, records);
  for (let reloads = 0; reloads < 2; ++reloads) {
    await page.reload();
    await expect(page.getByRole("alert")).toContainText("leaves as they are: 1");
    await expect(chatLinks(page).filter({ hasText: "Lake beds" })).toBeVisible();
  }
});
