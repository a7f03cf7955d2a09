import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

export const root = resolve(import.meta.dirname, "../..");

/** It has 4 layers and a draft layer, of 16 experts each. Its weights are random. */
const tinyModel = join(root, "tests/fixtures/tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf");

export interface Varve {
  port: number;
  /** The page, under a name other than localhost. */
  url: string;
  /** Its working folder and home. */
  folder: string;
  stop: () => Promise<void>;
}

/** The real `varve serve`, once it is ready. */
export async function startVarve(options: string[] = [], config?: object): Promise<Varve> {
  const folder = await mkdtemp(join(tmpdir(), "varve-web-"));
  if (config) await writeFile(join(folder, "config.json"), JSON.stringify({ version: 1, ...config }));
  const usual = ["--port", "0", "--device", "cpu", "--threads", "1", "--allowed-hosts", "varve.test"];
  const child = spawn(
    join(root, "build/bin/varve"),
    ["serve", tinyModel, ...usual, ...(config ? ["--config", "config.json"] : []), ...options],
    { cwd: folder, env: { HOME: folder, PATH: process.env.PATH }, stdio: ["ignore", "ignore", "pipe"] },
  );
  const ended = once(child, "close");
  const log: string[] = [];
  const port = await new Promise<number>((ready, failed) => {
    createInterface(child.stderr).on("line", (line) => {
      log.push(line);
      const found = /serving .* at http:\/\/127\.0\.0\.1:(\d+)/.exec(line);
      if (found) ready(Number(found[1]));
    });
    ended.then(() => failed(new Error(`varve ended:\n${log.join("\n")}`)), failed);
  });
  const stop = async () => {
    child.kill();
    await ended;
    await rm(folder, { recursive: true, force: true });
  };
  return { port, url: `http://varve.test:${port}/`, folder, stop };
}
