import { useLayoutEffect, useRef } from "preact/hooks";
import temml from "temml";

/** As MathML, which the browser lays out. TeX that is wrong or unfinished shows as it was written. */
export function Formula({ tex, display }: { tex: string; display: boolean }) {
  const holder = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    if (!holder.current) return;
    try {
      temml.render(tex, holder.current, { displayMode: display, throwOnError: true, trust: false, maxSize: [20, 200] });
    } catch {
      holder.current.replaceChildren(Object.assign(document.createElement("code"), { textContent: tex }));
    }
  }, [tex, display]);
  return <span ref={holder} class={display ? "formula display" : "formula"} />;
}
