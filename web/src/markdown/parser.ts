import MarkdownIt, { type StateBlock, type StateInline } from "markdown-it";
import cjkFriendly from "markdown-it-cjk-friendly";

// A formula's length is bounded, so that openers without closers cost little.
const inlineFormulas = [
  { pattern: /\$\$(.{1,2000}?)\$\$/sy, type: "display_math" },
  { pattern: /\\\[(.{1,2000}?)\\\]/sy, type: "display_math" },
  { pattern: /\\\((.{1,2000}?)\\\)/sy, type: "math" },
  // No space just inside the dollars and no digit after them, so that "$5 or $10" is text.
  { pattern: /\$(?!\s)((?:\\.|[^$\\`\n]){1,2000})(?<!\s)\$(?!\d)/y, type: "math" },
];
const mostFormulaLines = 200;

function inlineMath(state: StateInline, silent: boolean): boolean {
  for (const { pattern, type } of inlineFormulas) {
    pattern.lastIndex = state.pos;
    const found = pattern.exec(state.src);
    if (!found || pattern.lastIndex > state.posMax) continue;
    if (!silent) state.push(type, "", 0).content = found[1] ?? "";
    state.pos = pattern.lastIndex;
    return true;
  }
  return false;
}

/** A formula on lines of its own, in which "=" or "- x" would otherwise begin a heading or a list. */
function blockMath(state: StateBlock, first: number, end: number, silent: boolean): boolean {
  const lineAt = (n: number) => state.src.slice((state.bMarks[n] ?? 0) + (state.tShift[n] ?? 0), state.eMarks[n]);
  const closer = { $$: "$$", "\\[": "\\]" }[lineAt(first).slice(0, 2)];
  if (!closer) return false;
  const lines: string[] = [];
  for (let n = first; n < Math.min(end, first + mostFormulaLines); ++n) {
    const line = lineAt(n)
      .slice(n === first ? 2 : 0)
      .trimEnd();
    lines.push(line);
    if (!line.includes(closer)) continue;
    if (line.indexOf(closer) !== line.length - 2) return false;
    if (silent) return true;
    state.line = n + 1;
    Object.assign(state.push("display_math", "", 0), { content: lines.join("\n").slice(0, -2), map: [first, n + 1] });
    return true;
  }
  return false;
}

export const parser = new MarkdownIt({ html: false, linkify: true, breaks: true }).use(cjkFriendly);
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }); // main.py is no address
parser.validateLink = (address) => /^(https?|mailto):/i.test(address);
parser.inline.ruler.before("escape", "math", inlineMath);
parser.block.ruler.before("fence", "math", blockMath, { alt: ["paragraph", "blockquote", "list"] });
