/** Strokes on a square of 24. */
const strokes = {
  again: "M19.5 12a7.5 7.5 0 1 1-2.4-5.5L19.5 9m0-5v5h-5",
  attach: "M16 8v8a4 4 0 0 1-8 0V6.5a2.7 2.7 0 0 1 5.4 0V15.5a1.4 1.4 0 0 1-2.8 0V8",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  delete: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  done: "M5 13l4.5 4.5L19 7",
  download: "M12 4v11m-5-4.5l5 5l5-5M5 20h14",
  edit: "M4 20l1-4.5L16.5 4L20 7.5L8.5 19zM14 6.5l3.5 3.5",
  file: "M6 3h8l4 4v14H6zM13 3v5h5",
  menu: "M4 7h16M4 12h16M4 17h16",
  monitor: "M3 12h4l3-7l4 14l3-7h4",
  new: "M12 5v14M5 12h14",
  next: "M9.5 6l6 6l-6 6",
  previous: "M14.5 6l-6 6l6 6",
  send: "M12 19V5m-6 6l6-6l6 6",
  settings: "M4 8h9m4 0h3M4 16h3m4 0h9M13 8a2 2 0 1 0 4 0a2 2 0 1 0-4 0M7 16a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  stop: "M7 7h10v10H7z",
  tool: "M9 3v5m6-5v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
};

type IconName = keyof typeof strokes;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={strokes[name]} />
    </svg>
  );
}

interface ButtonProps {
  icon: IconName;
  label: string;
  class?: string;
  disabled?: boolean;
  onClick: () => void;
}

export function IconButton({ icon, label, class: kind = "", ...rest }: ButtonProps) {
  return (
    <button type="button" class={`icon-button ${kind}`} aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}

export const Logo = () => <span class="logo" />;
