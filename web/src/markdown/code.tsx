import { common, createLowlight } from "lowlight";
import type { ComponentChild } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton } from "../ui/copy-button";

const lowlight = createLowlight(common);

/** A block is coloured again whenever it grows, so a longer one stays plain. */
const mostColouredCharacters = 20_000;

type Span = ReturnType<typeof lowlight.highlight>["children"][number];

function elementOf(span: Span): ComponentChild {
  if (span.type === "text") return span.value;
  if (span.type !== "element") return null;
  return <span class={[span.properties.className].flat().join(" ")}>{span.children.map(elementOf)}</span>;
}

interface Props {
  language: string;
  code: string;
}

export function Highlighted({ language, code }: Props) {
  return useMemo(() => {
    const plain = code.length > mostColouredCharacters || !lowlight.registered(language);
    return <code>{plain ? code : lowlight.highlight(language, code).children.map(elementOf)}</code>;
  }, [language, code]);
}

export function CodeBlock({ language, code }: Props) {
  return (
    <figure class="code">
      <figcaption>
        <span>{language}</span>
        <CopyButton text={code} />
      </figcaption>
      <pre>
        <Highlighted language={language} code={code} />
      </pre>
    </figure>
  );
}
