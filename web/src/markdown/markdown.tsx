// The parser's tokens become elements directly. No HTML is ever parsed, so the model's text cannot become markup.

import type { Token } from "markdown-it";
import { type ComponentChild, h } from "preact";
import { useMemo } from "preact/hooks";
import { CodeBlock } from "./code";
import { Formula } from "./formula";
import { parser } from "./parser";

const attribute = (token: Token, name: string) => token.attrGet(name)?.toString();

function link(href: string | undefined, children: ComponentChild) {
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

function leaf(token: Token): ComponentChild {
  switch (token.type) {
    case "inline":
      return elementsOf(token.children ?? []);
    case "code_inline":
      return <code>{token.content}</code>;
    case "fence":
    case "code_block":
      return <CodeBlock language={token.info.trim().split(/\s/)[0] ?? ""} code={token.content.replace(/\n$/, "")} />;
    case "math":
    case "display_math":
      return <Formula tex={token.content} display={token.type === "display_math"} />;
    case "image": // fetching it would tell its host whatever the model put in the address
      return link(attribute(token, "src"), token.content || attribute(token, "src"));
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return token.content;
  }
}

function container(opener: Token, children: ComponentChild[]): ComponentChild {
  if (opener.hidden) return children;
  if (opener.tag === "a") return link(attribute(opener, "href"), children);
  // The parser sets a style only to align a table's column.
  const align = attribute(opener, "style")?.replace("text-align:", "");
  return h(opener.tag, { start: attribute(opener, "start"), "data-align": align }, children);
}

function elementsOf(tokens: Token[]): ComponentChild[] {
  const open: { opener: Token; siblings: ComponentChild[] }[] = [];
  let elements: ComponentChild[] = [];
  for (const token of tokens) {
    if (token.nesting > 0) {
      open.push({ opener: token, siblings: elements });
      elements = [];
    } else if (token.nesting === 0) {
      elements.push(leaf(token));
    } else {
      const closed = open.pop();
      closed?.siblings.push(container(closed.opener, elements));
      elements = closed?.siblings ?? elements;
    }
  }
  return elements;
}

interface BlockProps {
  tokens: Token[];
  /** All that the tokens depend on. */
  source: string;
}

function blocksOf(text: string): BlockProps[] {
  const found: { references?: Record<string, { title: string; href: string }> } = {};
  const tokens = parser.parse(text, found);
  const references = JSON.stringify(found.references ?? "");
  const lines = text.split(/\r\n?|\n/);
  const blocks: BlockProps[] = [];
  for (const token of tokens) {
    if (token.level === 0 && token.nesting >= 0) {
      blocks.push({ tokens: [], source: references + lines.slice(...(token.map ?? [])).join("\n") });
    }
    blocks.at(-1)?.tokens.push(token);
  }
  return blocks;
}

/** While a reply grows, only its last block is drawn again. */
function Block({ tokens, source }: BlockProps) {
  return useMemo(() => <>{elementsOf(tokens)}</>, [source]);
}

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{blocksOf(text).map((block) => h(Block, block))}</div>, [text]);
}
