"""The README's table and picture: the default beside its peers, on four boards.

python examples/benchmarks/overview.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from accuracy import regrets, show
from public_tables import board, report

PICTURE = Path(__file__).parents[2] / "doc" / "images" / "overview.png"
# Ratios beyond these are drawn at the edge.
LOWEST, HIGHEST = 0.01, 100

public = {name: board(name) for name in ("clean", "corrupted")}
heavy = {name: regrets(name) for name in ("main", "real")}
for name, table in public.items():
    report(name, table)
for name, table in heavy.items():
    show(name, table)

panels = {
    "{} public tables, as they come": public["clean"].rename(columns={"ratio": "Catoni"}),
    "{} problems on returns and amounts": heavy["real"].div(heavy["real"]["least squares"], axis=0),
    "{} simulated, most with heavy tails": heavy["main"].div(
        heavy["main"]["least squares"], axis=0
    ),
}
figure, axes = plt.subplots(1, 3, sharey=True, figsize=(10, 3.4), layout="constrained")
for ax, (title, ratios) in zip(axes, panels.items(), strict=True):
    ax.axhline(1, color="grey", linewidth=1, label="Least squares")
    for name, colour in ("Huber", "C1"), ("Catoni", "C0"):
        ordered = np.sort(ratios[name].clip(LOWEST, HIGHEST))
        ax.plot(ordered, ".", color=colour, markersize=5, label=f"{name}Regressor")
    ax.set(xticks=[], xlabel="Each method's problems, best to worst", yscale="log")
    ax.set_title(title.format(len(ratios)), fontsize="medium")
axes[0].set_yticks([LOWEST, 0.1, 1, 10, HIGHEST], [f"≤{LOWEST}", "0.1", "1", "10", f"≥{HIGHEST}"])
axes[0].set_ylabel("Avoidable error over least squares'")
axes[0].legend(loc="lower right")
figure.savefig(PICTURE, dpi=100)
