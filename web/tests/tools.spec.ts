// The server, MCP and the tool are real. Only the replies that call a tool are made up.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import { awaitingReply, button, expect, nextReply, replies, say, test, visit } from "./harness";
import { root, type startVarve } from "./varve";

const callsOf = (...calls: [name: string, json: string][]) =>
  calls.flatMap(([name, json], index) => [
    { tool_calls: [{ index, id: `call_${index}`, function: { name, arguments: "" } }] },
    ...Array.from(json, (piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
  ]);

/** Returns what reads the tool's trace. */
async function visitWithNotes(page: Page, start: typeof startVarve, max_rounds: number) {
  const notes = { command: "python", args: [join(import.meta.dirname, "fixtures/notes_server.py")] };
  const varve = await start([], { mcp_servers: { "my notes": notes }, mcp: { max_rounds } });
  const tools = async () => (await (await fetch(`http://127.0.0.1:${varve.port}/mcp`)).json()).tools;
  await expect.poll(tools, { timeout: 90_000 }).toBe(1);
  await visit(page, varve.url);
  return () => readFile(join(varve.folder, "notes.txt"), "utf8").catch(() => "");
}

test("a call runs once it is approved, and never if it is denied", async ({ page, start, sent }) => {
  const notes = await visitWithNotes(page, start, 8);
  const approved = '{"text": "yes", "number": 9007199254740993}';
  await nextReply(page, callsOf(["my_notes__add", approved], ["my_notes__add", '{"text": "no\u202e"}']), "tool_calls");
  await say(page, "Note these");
  expect(sent[0]?.tools).toMatchObject([
    { function: { name: "my_notes__add", description: "Adds a note.", parameters: { required: ["text"] } } },
  ]);

  await page.reload();
  const calls = page.getByRole("region", { name: "Tool call: my notes · add" });
  await expect(calls.locator("pre")).toHaveText([approved, String.raw`{"text": "no\u202e"}`]);
  expect(await notes()).toBe("");
  await button(calls.first(), "Approve").click();
  await calls.first().getByText("Result").click();
  await expect(calls.first()).toContainText("<b>noted</b> yes");
  expect(sent).toHaveLength(1);

  await awaitingReply(page, () => button(calls.last(), "Deny").click());
  await expect(replies(page).last()).toContainText(/\d tokens/);
  expect(await notes()).toBe("yes 9007199254740993\n");
  expect(sent[1]?.messages.slice(1)).toMatchObject([
    { role: "assistant", tool_calls: [{ id: "call_0", function: { arguments: approved } }, { id: "call_1" }] },
    { role: "tool", tool_call_id: "call_0", content: "<b>noted</b> yes" },
    { role: "tool", tool_call_id: "call_1", content: "The user did not allow this call." },
  ]);
  await expect(button(page, "Approve")).toHaveCount(0);
});

test("a tool's image is shown, and goes to the model", async ({ page, start, sent }) => {
  await visitWithNotes(page, start, 8);
  await nextReply(page, callsOf(["my_notes__add", '{"text": "square"}']), "tool_calls");
  await say(page, "Draw it");
  await awaitingReply(page, () => button(page, "Approve").click());
  await expect(replies(page).last()).toContainText(/\d tokens/);
  const url = `data:image/png;base64,${await readFile(join(root, "tests/fixtures/images/red.png"), "base64")}`;
  expect(sent[1]?.messages[2]?.content).toEqual([
    { type: "image_url", image_url: { url } },
    { type: "text", text: "" },
  ]);
  await expect(replies(page).locator("img")).toHaveAttribute("src", url);
});

test("calls that cannot run go back to the model, for only so many rounds", async ({ page, start, sent }) => {
  const notes = await visitWithNotes(page, start, 1);
  await nextReply(page, callsOf(["my_notes__add", '{"text": "late"}']), "tool_calls"); // the latest route answers first
  await nextReply(page, callsOf(["other", "{}"], ["my_notes__add", '{"text": "a"}, "tool": "b"']), "tool_calls");
  await say(page, "Go");
  expect(sent.map(({ tool_choice }) => tool_choice)).toEqual(["auto", "none"]);
  expect(sent[1]?.messages.slice(2)).toMatchObject([
    { content: "Error: there is no tool named other" },
    { content: expect.stringContaining("not valid arguments") },
  ]);
  await expect(replies(page).last()).toContainText("not run");
  await expect(button(page, "Approve")).toHaveCount(0);
  expect(await notes()).toBe("");

  await button(page, "Settings").click();
  await expect(page.getByRole("dialog")).toContainText("my notes ready · add");
  await page.getByRole("checkbox").uncheck();
  await page.keyboard.press("Escape");
  await say(page, "Without tools");
  expect(sent[2]).not.toHaveProperty("tools");
  await expect(replies(page).last()).toContainText(/\d tokens/);
});
