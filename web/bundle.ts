// node bundle.ts OUT.cpp: bundles the page, and writes it as the definition of `page_files()`.

import { readFile, writeFile } from "node:fs/promises";
import { basename, extname } from "node:path";
import { build, type Plugin } from "esbuild";

const mediaTypes: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
  ".woff2": "font/woff2",
};

/** A C++ string that holds any bytes. */
function literal(bytes: Uint8Array): string {
  const escaped = Buffer.from(bytes)
    .toString("latin1")
    .replace(/[^ -~]|["\\?]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `{"${escaped}", ${bytes.length}}`;
}

/** Temml's style sheet names a font for maths, which many systems lack, but its package does not hold it. */
const mathFont: Plugin = {
  name: "math font",
  setup: ({ onResolve, resolve }) =>
    onResolve({ filter: /STIXTwoMath\.woff2$/ }, ({ kind, resolveDir }) =>
      resolve("@fontsource/stix-two-math/files/stix-two-math-latin-400-normal.woff2", { kind, resolveDir }),
    ),
};

const [, , destination] = process.argv;
if (!destination) throw new Error("usage: node bundle.ts OUT.cpp");

const { outputFiles } = await build({
  entryPoints: ["src/main.tsx", "src/icon.svg"],
  bundle: true,
  minify: true,
  format: "esm",
  charset: "utf8",
  target: ["chrome123", "firefox120", "safari17.5"],
  loader: { ".svg": "copy", ".woff2": "file" },
  plugins: [mathFont],
  entryNames: "[name]-[hash]",
  outdir: "page",
  write: false,
});

const files = new Map<string, Uint8Array>();
let html = await readFile("src/index.html", "utf8");
for (const { path, contents } of outputFiles) {
  const name = basename(path);
  files.set(`/page/${name}`, contents);
  html = html.replace(`page/${name.replace(/-\w+\./, ".")}`, `page/${name}`);
}
files.set("/", Buffer.from(html));

const entries = [...files].map(
  ([path, bytes]) => `    {"${path}", "${mediaTypes[extname(path) || ".html"]}", ${literal(bytes)}},`,
);
await writeFile(
  destination,
  `#include "server/page.h"

std::span<const varve::PageFile> varve::page_files() {
  static constexpr PageFile kFiles[] = {
${entries.join("\n")}
  };
  return kFiles;
}
`,
);
