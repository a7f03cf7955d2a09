import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { t } from "../i18n";
import { count } from "../ui/format";
import { Card, colours, Legend } from "./card";
import { usePolled } from "./polled";

/** A character for each expert. */
interface Layer {
  tiers: string;
  heat: string;
}

const tierColours = { c: colours.amber, r: colours.teal, d: colours.violet };
const tiers = ["c", "r", "d"] as const;
const hottest = 9;

interface Cell {
  expert: number;
  tier: (typeof tiers)[number];
  heat: number;
}

function cellsOf(layer: Layer, hottestFirst: boolean): Cell[] {
  const cells = Array.from(layer.tiers, (tier, expert) => ({
    expert,
    tier: tier as Cell["tier"],
    heat: Number(layer.heat[expert]),
  }));
  if (!hottestFirst) return cells;
  return cells.sort((a, b) => b.heat - a.heat || tiers.indexOf(a.tier) - tiers.indexOf(b.tier));
}

/** A pixel for each cell, which the style sheet stretches. */
function paint(canvas: HTMLCanvasElement, rows: Cell[][]) {
  canvas.width = Math.max(...rows.map((cells) => cells.length));
  canvas.height = rows.length;
  const context = canvas.getContext("2d");
  if (!context) return;
  for (const [y, cells] of rows.entries()) {
    for (const [x, { tier, heat }] of cells.entries()) {
      context.globalAlpha = 0.2 + 0.8 * (heat / hottest) ** 2;
      context.fillStyle = tierColours[tier];
      context.fillRect(x, y, 1, 1);
    }
  }
}

function describe(layer: number, { expert, tier, heat }: Cell): string {
  return `${t().expertAt(layer, expert)} · ${t().tiers[tier]} · ${t().heat(`${heat} / ${hottest}`)}`;
}

function Grid({ layers }: { layers: Layer[] }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [hottestFirst, setHottestFirst] = useState(true);
  const [pointed, setPointed] = useState<{ x: number; y: number } | null>(null);
  const rows = useMemo(() => layers.map((layer) => cellsOf(layer, hottestFirst)), [layers, hottestFirst]);
  useLayoutEffect(() => {
    if (canvas.current) paint(canvas.current, rows);
  }, [rows]);

  const cell = pointed && rows[pointed.y]?.[pointed.x];
  return (
    <figure class="expert-map">
      <canvas
        ref={canvas}
        style={{ height: `${Math.min(24, Math.ceil(240 / rows.length)) * rows.length}px` }}
        onPointerLeave={() => setPointed(null)}
        onPointerMove={({ offsetX, offsetY, currentTarget: { width, height, clientWidth, clientHeight } }) =>
          setPointed({
            x: Math.floor((offsetX * width) / clientWidth),
            y: Math.floor((offsetY * height) / clientHeight),
          })
        }
      />
      <figcaption class="quiet">
        <span>{cell ? describe(pointed.y, cell) : t().mapHelp}</span>
        <label>
          <input type="checkbox" checked={hottestFirst} onChange={() => setHottestFirst(!hottestFirst)} />{" "}
          {t().hottestFirst}
        </label>
      </figcaption>
    </figure>
  );
}

export function ExpertMap() {
  const layers = usePolled<{ layers: Layer[] }>("api/experts")?.layers;
  if (!layers?.length) return null;
  const all = layers.map((layer) => layer.tiers).join("");
  const parts = tiers.map((tier) => ({
    label: `${t().tiers[tier]} ${count(all.split(tier).length - 1)}`,
    colour: tierColours[tier],
  }));
  return (
    <Card title={t().experts} aside={<Legend parts={parts} />}>
      <Grid layers={layers} />
    </Card>
  );
}
