"""What the reproductions share: options, a parallel loop with a progress bar, and output."""

import argparse

import pandas as pd
from sklearn.model_selection import ParameterGrid
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm


def options(description, **flags):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    for name, text in {"full": "run at the paper's full size", **flags}.items():
        parser.add_argument(f"--{name}", action="store_true", help=text)
    return parser.parse_args()


def run(error, **grid):
    """Call `error` on every combination of the grid's values, and tabulate the results."""
    cases = list(ParameterGrid({name: list(values) for name, values in grid.items()}))
    results = Parallel(n_jobs=-1, return_as="generator")(delayed(error)(**case) for case in cases)
    return pd.DataFrame(cases).assign(error=list(tqdm(results, total=len(cases))))


def finish(table, figure, name):
    print(table.to_string(float_format="{:.3g}".format))
    figure.tight_layout()
    figure.savefig(f"{name}.png", dpi=90)
    print(f"The figure is in {name}.png")
