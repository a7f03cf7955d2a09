import { button, chatLinks, expect, messageBox, nextReply, questions, replies, say, test, visit } from "./harness";

test.beforeEach(({ page, varve }) => visit(page, varve.url));

const inPieces = (text: string) => Array.from(text, (content) => ({ content }));

test("Markdown, code and maths are laid out", async ({ page }) => {
  const text = String.raw`## Title
**注意：**这很重要。It costs $5 or $10, and $a_1 * b_1$ is \(x^2\) in main.py.

3. one
   - two

| left | right |
|---|--:|
| a | b |

$$
\frac{1}{2}
=
- y
$$

\[ \begin{aligned} \color{red}{x} &= \boxed{1} \\ \mathcal{L} &= \cancel{2} \end{aligned} \]

$\nonsense{$ and [a link](https://example.com/a).

~~~python
def f(): return "<b>"
~~~`;
  await nextReply(page, inPieces(text));
  await say(page, "Show me");
  const reply = replies(page);
  await expect(reply.getByRole("heading")).toHaveText(["Title"]);
  await expect(reply.locator("strong")).toHaveText("注意：");
  await expect(reply).toContainText("It costs $5 or $10, and");
  await expect(reply.locator('ol[start="3"] ul li')).toHaveText("two");
  await expect(reply.getByRole("cell", { name: "b" })).toHaveCSS("text-align", "right");
  await expect(reply.locator("math")).toHaveCount(4);
  await expect(reply.locator("math msub")).toHaveText(["a1", "b1"]);
  await expect(reply.locator('math[display="block"]').first()).toHaveText("12=−y");
  await expect(reply.locator(".formula code")).toHaveText("\\nonsense{");
  await expect(reply.getByRole("link")).toHaveAttribute("href", "https://example.com/a");
  await expect(reply.locator(".hljs-keyword")).toHaveText(["def", "return"]);

  await button(reply.locator("figure"), "Copy").click();
  await messageBox(page).press("Control+V");
  await expect(messageBox(page)).toHaveValue('def f(): return "<b>"');
});

test("no text becomes markup, and nothing is fetched for it", async ({ page }) => {
  const markup = '<img src="x" onerror="document.title=1"><b>bold</b>';
  const text = String.raw`${markup}

<script>document.title = 1</script>

[run](javascript:document.title=1) [up](../unload) [data](data:text/html,x) ![picture](https://example.com/p.png)

$\href{javascript:document.title=1}{x}$ $\includegraphics{https://example.com/q.png}$ $\text{<b>x</b>}$

~~~"><b>
${markup}
~~~`;
  await nextReply(page, [{ reasoning_content: markup }, ...inPieces(text)]);
  await say(page, markup);
  await page.getByText("Thoughts").click();

  await expect(replies(page).locator("details .markdown")).toHaveText(markup);
  await expect(replies(page).locator("> .markdown")).toContainText(
    `${markup}<script>document.title = 1</script>[run](`,
  );
  await expect(questions(page)).toHaveText(markup);
  await expect(chatLinks(page)).toHaveText(markup);
  await expect(page.locator("body").locator("img, b, script, mglyph")).toHaveCount(0);
  await expect(replies(page).locator("[href]")).toHaveText(["picture"]);
  await expect(page).toHaveTitle("Varve");
});
