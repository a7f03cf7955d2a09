import { useLayoutEffect, useRef } from "preact/hooks";

interface Props {
  label: string;
  value: string;
  onChange: (text: string) => void;
  onSubmit: () => void;
  onEscape: () => void;
}

/** Safari ends a composition before the key that ended it arrives, and marks that key only by this code. */
const inputMethodKeyCode = 229;

const hasTouchKeyboard = () => matchMedia("(pointer: coarse)").matches;

/** Grows with its text. Enter submits, except with Shift, on a touch keyboard or for an input method. */
export function TextBox({ label, value, onChange, onSubmit, onEscape }: Props) {
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    if (!hasTouchKeyboard()) box.current?.focus();
  }, []);
  useLayoutEffect(() => {
    if (!box.current) return;
    box.current.style.height = "0";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [value]);

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.isComposing || event.keyCode === inputMethodKeyCode) return;
    if (event.key === "Escape") onEscape();
    if (event.key !== "Enter" || event.shiftKey || hasTouchKeyboard()) return;
    event.preventDefault();
    onSubmit();
  };
  return (
    <textarea
      ref={box}
      rows={1}
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
      onKeyDown={onKeyDown}
    />
  );
}
