"""Draws docs/images/speed.png from the first table of docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"

table = re.search(r"^\|.*?\n\n", (DOCS / "performance.md").read_text(), re.S | re.M)
assert table
rows = [[cell.strip() for cell in line.split("|")[1:]] for line in table[0].splitlines()[2:-1]]
ratios = sorted((float(row[3].rstrip("×")), row[0].replace("`", "")) for row in rows)

figure, ax = plt.subplots(figsize=(8.5, 0.27 * len(ratios) + 0.9), layout="constrained")
widths, names = zip(*ratios, strict=True)
bars = ax.barh(names, [width - 1 for width in widths], left=1, color="#3b6ea5")
ax.bar_label(bars, [f"{width:g}×" for width in widths], padding=3, fontsize=9)
ticks = [1, 2, 5, 10, 20, 50, 100, 200, 500]
ax.set(xscale="log", xlim=(1, 2 * max(widths)), xlabel="the fastest peer's time ÷ kernalign's")
ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
ax.minorticks_off()
ax.margins(y=0.01)
ax.tick_params(labelsize=9)
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "speed.png", dpi=110)
