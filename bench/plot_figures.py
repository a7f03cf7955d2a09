#!/usr/bin/env python3
"""Draws docs/performance.svg from the tables in docs/performance.md. It needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).parent.parent / "docs/performance.md"
Rows = dict[str, list[float]]


def table(heading: str) -> Rows:
    """The one whose first cell is `heading`. An empty cell is 0."""
    text = PAGE.read_text(encoding="utf-8")
    lines = text[text.index(f"| {heading} |") :].split("\n\n")[0].splitlines()[2:]
    rows = (line.split("|")[1:-1] for line in lines)
    return {name.strip(): [float(cell.strip(" *%").replace(",", "") or 0) for cell in cells] for name, *cells in rows}


def beside_the_peer(column: int) -> Rows:
    """Reading (0) or decoding (1): Varve's rate, and the peer's at its fastest."""
    own, peer = table("Prompt"), [row for name, row in table("llama.cpp's settings").items() if "ratio" not in name]
    return {
        length: [own[length][column], max(row[2 * i + column] for row in peer)]
        for i, length in enumerate(("1K", "32K"))
    }


def draw(axes: plt.Axes, title: str, rows: Rows, first: int, names: tuple[str, str]) -> None:
    """Two neighbouring columns, as a pair of bars for each row."""
    labels = [label.split(",")[0] for label in rows]
    for i, (height, colour) in enumerate([(-0.4, "#2b7bba"), (0.4, "#aaaaaa")]):
        axes.barh(labels, [row[first + i] for row in rows.values()], height, align="edge", label=names[i], color=colour)
    axes.invert_yaxis()
    axes.set_title(title)
    axes.legend(loc="lower right", ncols=2, frameon=False, borderaxespad=0)


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "varve", "font.size": 9})
    figure, (above, below) = plt.subplots(2, 2, figsize=(10, 5), height_ratios=(1, 3), layout="constrained")
    figure.suptitle("Measured on the stand-in, on an H100")
    draw(above[0], "Decoding after a prompt, tokens a second", beside_the_peer(1), 0, ("Varve", "llama.cpp"))
    draw(above[1], "Reading a prompt, tokens a second", beside_the_peer(0), 0, ("Varve", "llama.cpp"))
    stages = table("Stage")
    del stages["All of the pass"]
    draw(below[0], "Four rows on the whole card, µs", stages, 0, ("Time", "Floor"))
    draw(below[1], "The prompt of 128K, ms", stages, 6, ("Time", "Floor"))
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
