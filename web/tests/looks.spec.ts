import { awaitingReply, button, expect, messageBox, nextReply, replies, say, test, visit } from "./harness";

for (const [locale, lang, newChat] of [
  ["zh-CN", "zh-Hans", "新对话"],
  ["zh-HK", "zh-Hant", "新對話"],
  ["de-DE", "en", "New chat"],
] as const) {
  test.describe(() => {
    test.use({ locale });
    test(`a browser in ${locale} gets ${lang}`, async ({ page, varve }) => {
      await visit(page, varve.url);
      await expect(page.getByRole("link", { name: newChat })).toBeVisible();
      await expect(page.locator("html")).toHaveAttribute("lang", lang);
    });
  });
}

test("the theme follows the system until one is chosen, and so does the language", async ({ page, varve }) => {
  const brightness = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  await visit(page, varve.url);
  expect(await brightness()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await brightness()).toBeLessThan(50);
  await button(page, "Settings").click();
  await page.getByLabel("Theme").selectOption("light");
  expect(await brightness()).toBeGreaterThan(200);
  await page.getByLabel("Language").selectOption("zh-Hant");
  await expect(page.getByRole("dialog", { name: "設定" })).toBeVisible();
});

test("the keyboard alone reaches a reply's buttons, the settings and the monitor", async ({ page, varve }) => {
  await visit(page, varve.url);
  await expect(messageBox(page)).toBeFocused();
  await page.keyboard.type("Hello");
  await awaitingReply(page, () => page.keyboard.press("Enter"));
  const tabBackTo = async (name: string) => {
    const target = page.getByRole("link", { name }).or(button(page, name)).and(page.locator(":focus"));
    for (let presses = 0; presses < 20 && (await target.count()) === 0; ++presses)
      await page.keyboard.press("Shift+Tab");
    await expect(target).toHaveCount(1);
  };
  await tabBackTo("Regenerate");
  await tabBackTo("Settings");
  await page.keyboard.press("Enter");
  await expect(page.getByLabel("Language")).toBeFocused();
  await page.keyboard.press("Escape");
  await tabBackTo("Monitor");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("region", { name: "Requests" })).toBeVisible();
});

test.describe(() => {
  test.use({ viewport: { width: 360, height: 700 }, isMobile: true, hasTouch: true });
  test("on a phone nothing is wider than the screen, and the end of a reply is in view", async ({ page, varve }) => {
    const overflow = () => page.locator(".scroller").evaluate(({ scrollWidth }) => scrollWidth - 360);
    await visit(page, varve.url);
    const long = "x".repeat(200);
    await nextReply(page, [
      { content: `${long}\n\n    ${long}\n\n|${long}|\n|-|\n\n$$${long}$$\n\n${"line\n".repeat(50)}` },
    ]);
    await say(page, long);
    await expect(button(replies(page), "Regenerate")).toBeInViewport();
    expect(await overflow()).toBe(0);
    await say(page, "And now a real one");

    await expect(page.getByRole("link", { name: "Monitor" })).toBeHidden();
    await button(page, "Menu").tap();
    await page.getByRole("link", { name: "Monitor" }).tap();
    await expect(page.getByRole("link", { name: "Monitor" })).toBeHidden();
    await expect(page.getByRole("region", { name: "Plan" })).toBeAttached();
    expect(await overflow()).toBe(0);
  });
});
