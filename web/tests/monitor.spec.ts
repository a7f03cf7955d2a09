import { expect, say, test, visit } from "./harness";

test("the monitor shows a request, its conversation, the experts and the plan", async ({ page, start }) => {
  const varve = await start(["--context", "512"]);
  const card = (name: string) => page.getByRole("region", { name, exact: true });
  await visit(page, varve.url);
  await expect(page.getByRole("status")).toHaveText("Ready");
  await say(page, "Hello");
  await page.getByRole("link", { name: "Monitor" }).click();

  const [request] = (await (await fetch(`http://127.0.0.1:${varve.port}/metrics`)).json()).requests;
  const cells = card("Requests").getByRole("cell");
  await expect(cells).toHaveText([/\d\d:\d\d/, `${request.prompt_tokens}`, "0", "12", /\d/, /\d m?s/, /.*/]);
  await expect(cells.getByRole("img")).toHaveAccessibleName(/^Waiting .*s, Reading .*s, Writing .*s$/);
  await expect(card("Reply speed").locator("strong")).toHaveText(/\d/);
  await expect(card("RAM in use").locator("strong")).toHaveText(/\d GiB/);
  await expect(card("Expert hits")).toContainText("–no card in use");
  await expect(card("Experts")).toContainText("On the card 0In RAM 80On disk 0");
  await expect(card("Cached conversations").locator("tbody td").first()).toHaveText(`${request.prompt_tokens + 11}`);
  await expect(card("Plan")).toContainText("512");

  await fetch(`http://127.0.0.1:${varve.port}/unload?wait=10`, { method: "POST" });
  await expect(page.getByRole("status")).toHaveText("Unloaded until needed");
  await expect(card("Experts")).toBeHidden();
});

// Only a card counts hits, so these answers are made up.
test("with a card, it plots the recent hit rate and colours each expert by tier and heat", async ({ page, varve }) => {
  const real = await (await fetch(`http://127.0.0.1:${varve.port}/v1/telemetry`)).json();
  let looks = 0;
  await page.route("**/v1/telemetry", (route) => {
    const experts = { uses: 5000 + 200 * ++looks, hits: 150 * looks };
    const devices = [{ name: "a card", mem_used: 2 ** 34 }];
    return route.fulfill({ json: { ...real, sampled_at: real.sampled_at + looks, experts, devices } });
  });
  const layers = [
    { tiers: "ccr", heat: "930" },
    { tiers: "crd", heat: "199" },
  ];
  await page.route("**/api/experts", (route) => route.fulfill({ json: { layers } }));
  await visit(page, `${varve.url}#/monitor`);
  await expect(page.getByRole("region", { name: "Expert hits" })).toContainText("75.0%16.0 GiB VRAM");

  const map = page.getByRole("region", { name: "Experts" });
  await expect(map).toContainText("On the card 3In RAM 2On disk 1");
  const canvas = map.locator("canvas");
  const pixel = (x: number, y: number) =>
    canvas.evaluate(
      (drawn: HTMLCanvasElement, at) => [...(drawn.getContext("2d")?.getImageData(at.x, at.y, 1, 1).data ?? [])],
      { x, y },
    );
  const swatches = await map.locator(".legend i").evaluateAll((all) => all.map((one) => one.style.background));
  const hottest = [await pixel(0, 0), await pixel(0, 1), await pixel(1, 1)];
  expect(hottest.map((rgba) => `rgb(${rgba.slice(0, 3).join(", ")})`)).toEqual(swatches);
  const [hot = 0, warm = 0, cold = 0] = [hottest[0], await pixel(1, 0), await pixel(2, 0)].map((rgba) => rgba?.[3]);
  expect(hot).toBeGreaterThan(warm);
  expect(warm).toBeGreaterThan(cold);

  await canvas.hover({ position: { x: 10, y: 40 } });
  await expect(map).toContainText("Layer 1, expert 1 · In RAM · heat 9 / 9");
  await map.getByLabel("Hottest first").uncheck();
  await canvas.hover({ position: { x: 10, y: 40 } });
  await expect(map).toContainText("Layer 1, expert 0 · On the card · heat 1 / 9");
});
