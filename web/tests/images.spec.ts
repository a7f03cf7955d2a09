import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import { awaitingReply, button, expect, messageBox, pick, questions, replies, say, test, visit } from "./harness";
import { root } from "./varve";

const image = (name: string) => readFileSync(join(root, "tests/fixtures/images", name));
const attach = (page: Page, name: string, bytes = image(name)) =>
  pick(page, button(page, "Attach files"), name, bytes, "image/png");

function bring(page: Page, how: "paste" | "drop", name: string, type: string) {
  return messageBox(page).evaluate(
    (box, file) => {
      const data = new DataTransfer();
      data.items.add(new File([new Uint8Array(file.bytes)], file.name, { type: file.type }));
      box.dispatchEvent(
        file.how === "paste"
          ? new ClipboardEvent("paste", { bubbles: true, clipboardData: data })
          : new DragEvent("drop", { bubbles: true, dataTransfer: data }),
      );
    },
    { how, name, type, bytes: [...image(name)] },
  );
}

test("images that are picked, pasted and dropped are read, shown and kept", async ({ page, varve, sent }) => {
  await visit(page, varve.url);
  await attach(page, "red.png");
  await expect(button(page, "Remove red.png")).toBeVisible();
  await bring(page, "paste", "green.jpg", "image/jpeg");
  await expect(button(page, "Remove green.jpg")).toBeVisible();
  await bring(page, "drop", "green.webp", "image/webp");
  await expect(button(page, "Remove green.webp")).toBeVisible();
  await say(page, "Which differs?");

  const part = (type: string, name: string) => ({
    type: "image_url",
    image_url: { url: `data:image/${type};base64,${image(name).toString("base64")}` },
  });
  const images = [part("png", "red.png"), part("jpeg", "green.jpg"), part("webp", "green.webp")];
  expect(sent[0]?.messages[0]?.content).toEqual([...images, { type: "text", text: "Which differs?" }]);

  await page.reload();
  const widths = () =>
    questions(page)
      .locator("img")
      .evaluateAll((all: HTMLImageElement[]) => all.map((each) => each.naturalWidth));
  await expect.poll(widths).toEqual([256, 256, 256]);
  await say(page, "Why?");
  expect(sent[1]?.messages[0]).toEqual(sent[0]?.messages[0]);
  await expect(replies(page)).toHaveCount(2);
  const metrics = await (await fetch(`http://127.0.0.1:${varve.port}/metrics`)).json();
  expect(metrics.requests[0].reused).toBeGreaterThan(3 * 66);
});

test("a damaged image is refused before it is part of a chat", async ({ page, varve }) => {
  await visit(page, varve.url);
  await attach(page, "a.png", Buffer.from("PNG"));
  await expect(page.getByRole("alert")).toContainText("a.png is damaged");
  await expect(button(page, "Send")).toBeDisabled();
});

test("an image that only the server refuses can be edited out of the chat", async ({ page, varve, sent }) => {
  await visit(page, varve.url);
  await attach(page, "too-thin.png");
  await expect(button(page, "Remove too-thin.png")).toBeVisible();
  await say(page, "What is it?");
  await expect(replies(page).getByRole("alert")).toContainText("at most 200 times");
  await button(page, "Edit").click();
  await button(questions(page), "Remove too-thin.png").click();
  await awaitingReply(page, () => button(questions(page), "Send").click());
  expect(sent[1]?.messages[0]?.content).toBe("What is it?");
  await expect(replies(page)).toContainText(/\d tokens/);
});

test("a server without an encoder takes none", async ({ page, start }) => {
  await visit(page, (await start(["--mmproj", "none"])).url);
  await attach(page, "red.png");
  await expect(page.getByRole("alert")).toContainText("this server takes only text");
});
