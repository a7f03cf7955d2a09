import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { button, expect, messageBox, replies, say, test, visit } from "./harness";

test("the page is served under a policy that allows no other source", async ({ page, varve }) => {
  const headers = (await page.goto(varve.url))?.headers() ?? {};
  const policy = headers["content-security-policy"]?.split("; ") ?? [];
  expect(policy).toEqual(expect.arrayContaining(["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"]));
  expect(headers["cache-control"]).toBe("no-cache");
  expect((await fetch(`http://127.0.0.1:${varve.port}/page/main.js`)).status).toBe(404);
});

test("it asks for the key, remembers it, and says when the server has gone", async ({ page, start }) => {
  const varve = await start(["--api-key", "芝麻-sesame"]);
  await visit(page, varve.url);
  await page.getByRole("textbox", { name: "API key" }).fill("wrong");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toHaveText("The server does not accept that key.");
  await page.keyboard.press("Escape");
  await expect(page.getByRole("status")).toHaveText("Needs the API key");

  await messageBox(page).fill("Hello");
  await page.keyboard.press("Enter");
  await expect(replies(page)).toContainText("the API key is missing or wrong");
  await page.getByRole("textbox", { name: "API key" }).fill(" 芝麻-sesame ");
  await button(page, "Connect").click();
  await expect(page.getByRole("status")).toHaveText("Ready");
  await page.reload();
  await say(page, "Hello again");
  await expect(replies(page).last()).toContainText("12 tokens");

  await varve.stop();
  await expect(page.getByRole("status")).toHaveText("No connection");
  await say(page, "Anyone there?");
  await expect(replies(page).last()).toContainText("The server cannot be reached.");
});

test("it works behind a TLS proxy, under a path", async ({ page, varve }) => {
  const certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=varve.test -keyout - -out -";
  const pem = execFileSync("openssl", certify.split(" "), { stdio: "pipe" });
  const proxy = createServer({ key: pem, cert: pem }, (from, to) => {
    if (!from.url?.startsWith("/llm/")) return to.writeHead(404).end();
    const { method, headers } = from;
    const onward = request({ host: "127.0.0.1", port: varve.port, path: from.url.slice(4), method, headers });
    from.pipe(onward).on("response", (answer) => answer.pipe(to.writeHead(answer.statusCode ?? 502, answer.headers)));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  try {
    await visit(page, `https://varve.test:${(proxy.address() as AddressInfo).port}/llm/`);
    await say(page, "Hello");
    await expect(replies(page)).toContainText("12 tokens");
    await page.getByRole("link", { name: "Monitor" }).click();
    await expect(page.getByRole("region", { name: "Plan" })).toBeVisible();
  } finally {
    proxy.close().closeAllConnections();
  }
});
