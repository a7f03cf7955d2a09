import {
  awaitingReply,
  button,
  expect,
  messageBox,
  nextReply,
  pick,
  questions,
  replies,
  say,
  test,
  visit,
} from "./harness";

test.beforeEach(({ page, varve }) => visit(page, varve.url));

test("a chat shows what the server says, and sends it back with the next question", async ({ page, varve, sent }) => {
  expect(await page.evaluate(() => isSecureContext)).toBe(false);
  await say(page, "Hello");
  await expect(replies(page)).toContainText(/12 tokens · [\d,.]+ tok\/s · reached its limit/);
  await say(page, "And then?");

  const messages = [{ role: "user", content: "Hello" }];
  const body = JSON.stringify({ messages, temperature: 0, max_tokens: 12, reasoning_effort: "none" });
  const whole = await (
    await fetch(`http://127.0.0.1:${varve.port}/v1/chat/completions`, { method: "POST", body })
  ).json();
  const { content } = whole.choices[0].message;
  expect(content).not.toBe("");
  expect(sent[1]?.messages).toEqual([
    ...messages,
    { role: "assistant", content },
    { role: "user", content: "And then?" },
  ]);
});

test("settings reach the request and outlast a reload, and thinking is folded", async ({ page, sent }) => {
  await button(page, "Settings").click();
  await page.getByLabel("Thinking effort").selectOption("low");
  await page.getByLabel("Temperature").fill("7"); // out of range
  await page.getByLabel("Top-k").fill("5");
  await page.getByLabel("System prompt").fill("Be brief.");
  await page.keyboard.press("Escape");
  await page.reload();
  await say(page, "Hello");
  expect(sent[0]).toMatchObject({ reasoning_effort: "low", temperature: 0, top_k: 5, top_p: null });
  expect(sent[0]?.messages[0]).toEqual({ role: "system", content: "Be brief." });

  const thoughts = replies(page).locator("details .markdown");
  await expect(thoughts).toHaveCount(0);
  await page.getByText("Thoughts").click();
  await expect(thoughts).not.toBeEmpty();
});

test("a reply shows as it is written, and stopping it frees the server", async ({ page, varve }) => {
  await page.route("**/v1/chat/completions", (route) =>
    route.continue({
      postData: { ...route.request().postDataJSON(), ignore_eos: true, max_tokens: null, temperature: 1 },
    }),
  );
  await messageBox(page).fill("Go on");
  await page.keyboard.press("Enter");
  await expect(replies(page).locator(".markdown")).not.toBeEmpty();
  await page.keyboard.press("Escape");
  await expect(replies(page).locator(".remark")).toHaveText("stopped");
  await expect(replies(page).locator(".markdown")).not.toBeEmpty();
  const latest = async () => (await (await fetch(`http://127.0.0.1:${varve.port}/v1/telemetry`)).json()).recent[0];
  await expect.poll(latest).toMatchObject({ finish: "cancelled" });
});

test("editing and regenerating keep the earlier versions", async ({ page, sent }) => {
  await nextReply(page, [{ content: "first answer" }]);
  await say(page, "first question");
  await nextReply(page, [{ content: "second answer" }]);
  await awaitingReply(page, () => button(page, "Regenerate").click());
  await expect(replies(page)).toHaveText(/second answer\s*2 \/ 2/);

  await button(page, "Edit").click();
  await page.getByRole("textbox", { name: "Edit" }).fill("other question");
  await awaitingReply(page, () => page.keyboard.press("Enter"));
  const asked = sent.map(({ messages }) => messages.map(({ content }) => content));
  expect(asked).toEqual([["first question"], ["first question"], ["other question"]]);

  await page.reload();
  await button(questions(page), "Previous version").click();
  await expect(replies(page)).toContainText("second answer");
  await button(replies(page), "Previous version").click();
  await expect(page.getByRole("log")).toContainText(/first question.*first answer/);
});

test("a refusal and a broken stream are explained, and lose nothing", async ({ page, start }) => {
  await page.goto((await start(["--context", "512"])).url);
  await say(page, "word ".repeat(5000));
  await expect(replies(page).getByRole("alert")).toContainText("prompt is too long");
  await button(page, "Edit").click();
  await expect(page.getByRole("textbox", { name: "Edit" })).toHaveValue("word ".repeat(5000));
  await button(page, "Cancel").click();

  await nextReply(page, [{ content: "half an ans" }], null);
  await awaitingReply(page, () => button(page, "Regenerate").click());
  await expect(replies(page)).toContainText("half an ansThe connection ended before the reply did.");
});

test("Enter belongs to an input method while it composes, and Shift+Enter breaks the line", async ({ page, sent }) => {
  const session = await page.context().newCDPSession(page);
  await expect(messageBox(page)).toBeFocused();
  await session.send("Input.imeSetComposition", { text: "ni", selectionStart: 2, selectionEnd: 2 });
  await session.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 13 });
  await session.send("Input.insertText", { text: "你" });
  await session.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 229 }); // Safari
  await page.keyboard.press("Shift+Enter");
  await page.keyboard.insertText("好");
  await awaitingReply(page, () => page.keyboard.press("Enter"));
  expect(sent.map(({ messages }) => messages)).toEqual([[{ role: "user", content: "你\n好" }]]);
  await expect(messageBox(page)).toBeFocused();
});

test("a text file is the same however it was saved", async ({ page, sent }) => {
  const saved = "\ufeff层\r\n```";
  const utf16 = Buffer.from(saved, "utf16le");
  const files = [
    Buffer.from("层\n```"),
    Buffer.from(saved),
    utf16,
    Buffer.from(utf16).swap16(),
    Buffer.from("unwanted"),
  ];
  for (const [index, bytes] of files.entries()) await pick(page, button(page, "Attach files"), `${index}.txt`, bytes);
  await button(page, "Remove 4.txt").click();
  await say(page, "Read these");
  const expected = [0, 1, 2, 3].map((index) => `${index}.txt:\n\`\`\`\`\n层\n\`\`\`\n\`\`\`\`\n\n`).join("");
  expect(sent[0]?.messages[0]?.content).toBe(`${expected}Read these`);
});

test("a file that cannot be used is refused with the reason", async ({ page }) => {
  for (const [name, bytes, type, reason] of [
    ["gbk.txt", Buffer.from([0xb2, 0xe3, 0x21]), "text/plain", "gbk.txt is not text in UTF-8"],
    ["a.bin", Buffer.from([1, 0, 2]), "application/octet-stream", "a.bin is not text"],
    ["big.txt", Buffer.alloc(2 ** 23 + 1, "a"), "text/plain", "big.txt is larger than 8 MiB"],
  ] as const) {
    await pick(page, button(page, "Attach files"), name, bytes, type);
    await expect(page.getByRole("alert")).toContainText(reason);
  }
  await expect(button(page, "Send")).toBeDisabled();
});
