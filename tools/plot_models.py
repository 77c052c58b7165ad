"""Draw the model cards' plot, from the figures in the README's table.

python tools/plot_models.py
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
ROW = re.compile(r"^\| `(\w+)` \| [^|]+ \| ([\d.]+) \| ([\d.]+) \| (\d+)% \|$", re.MULTILINE)

if __name__ == "__main__":
    rows = ROW.findall((ROOT / "README.md").read_text("utf-8"))
    figure = Figure((9, 3.4), layout="constrained")
    titles = "CIDEr-D on COCO photos (higher is better)", "Empty scenes given people, % (lower)"
    for column, (axes, title) in enumerate(zip(figure.subplots(1, 2), titles, strict=True)):
        for index, (name, speed, *scores) in enumerate(rows):
            point = float(speed), float(scores[column])
            axes.scatter(*point, color="#0b6b63")
            lift = -14 if index % 2 else 7  # so that neighbours' names do not meet
            axes.annotate(name, point, (0, lift), textcoords="offset points", ha="center")
        axes.set(title=title, xscale="log", xlim=(1, 400), ylim=(0, (115, 12)[column]))
        axes.set_xticks([1, 10, 100], ["1", "10", "100"])
        axes.set_xlabel("Photos a second, on two cores with VNNI")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs" / "images" / "models.png", dpi=110)
