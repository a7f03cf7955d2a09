import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clock } from "../ui/format";
import { history, type Sample } from "./history";

interface Props {
  title: string;
  figure: keyof Sample;
  /** One that suits both themes, as six hexadecimal digits after a #. */
  colour: string;
  format: (value: number) => string;
  note?: string;
  /** The top of the scale, if it is fixed. */
  most?: number;
}

const height = 84;
const leastSeconds = 60;

function optionsFor({ colour, most }: Props, width: number, onPoint: (index: number | null) => void): uPlot.Options {
  return {
    width,
    height,
    padding: [4, 4, 2, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    axes: [{ show: false }, { size: 0, values: () => [], ticks: { show: false }, grid: { stroke: "#8882", width: 1 } }],
    scales: {
      x: { time: false, range: (_plot, first, last) => [Math.min(first, last - leastSeconds), last] },
      y: { range: (_plot, _least, highest) => [0, most ?? (1.15 * highest || 1)] },
    },
    series: [
      {},
      { stroke: colour, fill: `${colour}26`, width: 2, points: { show: true, size: 2, width: 0, fill: colour } },
    ],
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx ?? null)] },
  };
}

/** The last minutes of one figure, under its latest value or the one that is pointed at. */
export function Plot(props: Props) {
  const { title, figure, format, note, most } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointed, setPointed] = useState<number | null>(null);
  const samples = history.value;

  useLayoutEffect(() => {
    if (!holder.current) return;
    const element = holder.current;
    const made = new uPlot(optionsFor(props, element.clientWidth, setPointed), [[], []], element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [most]);
  useLayoutEffect(() => {
    plot.current?.setData([samples.map(({ time }) => time), samples.map((sample) => sample[figure])]);
  }, [samples, most]);

  // A speed, which has no fixed top, shows the last time that anything ran.
  const tells = (sample: Sample) => (most === undefined ? Boolean(sample[figure]) : sample[figure] !== null);
  const shown = pointed === null ? samples.findLast(tells) : samples[pointed];
  const value = shown?.[figure] ?? null;
  return (
    <section class="card plot" aria-label={title}>
      <h2>{title}</h2>
      <p>
        <strong>{value === null ? "–" : format(value)}</strong>
        <span>{pointed !== null && shown ? clock(shown.time) : note}</span>
      </p>
      <div ref={holder} />
    </section>
  );
}
