import type { ComponentChildren } from "preact";

export function Card({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

/** These read well on both themes. */
export const colours = { amber: "#e08a2e", teal: "#2f9e97", violet: "#8b7bd8", grey: "#8a8f98" };

export interface Part {
  label: string;
  colour: string;
}

export function Legend({ parts }: { parts: Part[] }) {
  return (
    <ul class="legend">
      {parts.map(({ label, colour }) => (
        <li key={colour}>
          <i style={{ background: colour }} />
          {label}
        </li>
      ))}
    </ul>
  );
}

/** Parts end to end, in a length that stands for `whole`. */
export function Bar({ parts, whole }: { parts: (Part & { size: number })[]; whole: number }) {
  const description = parts.map(({ label }) => label).join(", ");
  return (
    <div class="parts" role="img" aria-label={description} title={description}>
      {parts.map(({ colour, size }) => (
        <i key={colour} style={{ background: colour, width: `${(100 * size) / (whole || 1)}%` }} />
      ))}
    </div>
  );
}
