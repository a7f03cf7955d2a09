import { execFileSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

export default defineConfig({
  testDir: "tests",
  workers: 1,
  forbidOnly: true,
  timeout: 120_000,
  expect: { timeout: 30_000 },
  reporter: "list",
  use: {
    locale: "en-GB",
    reducedMotion: "reduce",
    screenshot: "only-on-failure",
    ignoreHTTPSErrors: true, // the tests' proxy signs its own certificate
    launchOptions: {
      executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
      // Under a name other than localhost, plain HTTP is no secure context, as on a home network. No other name resolves.
      args: ["--host-resolver-rules=MAP varve.test 127.0.0.1, MAP * ~NOTFOUND", "--no-proxy-server", "--disable-gpu"],
    },
  },
});
