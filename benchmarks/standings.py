"""Tables and a plot from the results that arena.py wrote. The plot goes beside them, as SVG."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_row
from scipy.stats import gmean

# With one split and one run, a smaller difference is noise.
_TIE = 0.01
_SPEEDS = {
    "One row": ("row_ms", "row_ms"),
    "One row over REST": ("rest_ms", "row_ms"),
    "All the test rows": ("batch_ms", "batch_ms"),
}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.4g}"


def show(path: Path) -> None:
    results = pd.read_json(path, lines=True, precise_float=True)
    results["name"] = results["contender"] + results["limit"].map(", {:g} s".format)
    ours = results[results["contender"] == "Stackyard"]
    autogluon = results[results["contender"].str.startswith("AutoGluon")]
    script = results[results["contender"] == "Script"]
    # Each set's bar is AutoGluon's better preset, else the script, else our shortest run.
    peers = next(
        each
        for each in (autogluon, script, ours[ours["limit"] == ours["limit"].min()])
        if len(each)
    )
    results["ratio"] = results["error"] / results["data"].map(peers.groupby("data")["error"].min())
    errors(results)
    for peer, rivals in {"AutoGluon": autogluon, "the script": script}.items():
        for name, runs in ours.groupby("name", sort=False) if len(rivals) else ():
            ratios = (
                runs.set_index("data")["error"] / rivals.groupby("data")["error"].min()
            ).dropna()
            print(
                f"{name}, against {peer}: geometric mean {gmean(ratios):.3f}, "
                f"median {ratios.median():.3f}, lower on {(ratios < 1).sum()} of {len(ratios)}. "
                f"By over {_TIE:.0%}: lower on {(ratios < 1 - _TIE).sum()}, "
                f"higher on {(ratios > 1 + _TIE).sum()}."
            )
    for name, runs in ours.groupby("name", sort=False):
        missed = ", ".join(runs["data"][runs["covered"] == 0]) or "none"
        print(
            f"{name}: {runs['seconds'].min():.1f} to {runs['seconds'].max():.1f} s, "
            f"workspaces of up to {runs['megabytes'].max():.0f} MB. "
            f"Test errors outside the reported 95% interval: {missed}."
        )
    speeds(results.dropna(subset="row_ms"))
    plot(results.dropna(subset="ratio"), path.with_suffix(".svg"))
    print(f"\nThe results are in {path}, and their plot in {path.with_suffix('.svg')}.")


def errors(results: pd.DataFrame) -> None:
    def cell(run: pd.Series) -> str:
        if run["contender"] != "Stackyard":
            return f"{figure(run['error'])} in {run['seconds']:.0f} s"
        ratio = "" if np.isnan(run["ratio"]) else f" ({run['ratio']:.3f})"
        return figure(run["error"]) + ratio

    print("\nTest error (1 - AUC, log loss or RMSE). In brackets, its ratio to the peer's:")
    print_table(results.assign(cell=results.apply(cell, axis=1)))


def speeds(results: pd.DataFrame) -> None:
    def cell(run: pd.Series) -> str:
        rest = "" if pd.isna(run["rest_ms"]) else f" ({run['rest_ms']:.1f})"
        return f"{run['row_ms']:.1f}{rest} / {run['batch_ms']:,.0f}"

    print("\nMilliseconds for one row (over REST) / for all the test rows:")
    print_table(results.assign(cell=results.apply(cell, axis=1)))
    by_name = {name: runs.set_index("data") for name, runs in results.groupby("name", sort=False)}
    ours = by_name.pop(next(name for name in by_name if name.startswith("Stackyard")))
    for name, peer in by_name.items():
        for what, (mine, theirs) in _SPEEDS.items():
            ratios = (ours[mine] / peer[theirs]).dropna()
            print(
                f"{what}, our time over that of {name}: geometric mean {gmean(ratios):.2f}, "
                f"at most half on {(ratios <= 0.5).sum()} of {len(ratios)}."
            )


def print_table(results: pd.DataFrame) -> None:
    table = results.pivot_table("cell", "data", "name", aggfunc="first", sort=False).fillna("")
    print()
    print_row(["Set", *table.columns], header=True)
    for name, cells in table.iterrows():
        print_row([name, *cells])
    print()


def plot(results: pd.DataFrame, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7.5, 4), layout="constrained").subplots()
    axes.axhline(1, color="grey", linewidth=0.8)
    for number, (contender, runs) in enumerate(results.groupby("contender", sort=False)):
        means = runs.groupby("limit")[["seconds", "ratio"]].agg(gmean)
        axes.scatter(runs["seconds"], runs["ratio"], 12, f"C{number}", alpha=0.35, linewidths=0)
        axes.plot(means["seconds"], means["ratio"], f"C{number}o-", label=contender, markersize=8)
    axes.set(xlabel="Wall time (s)", ylabel="Test error, against each set's best peer")
    axes.set(xlim=(0, None), yscale="log", title="Dots are sets, and discs their geometric means")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_yticks(
        [
            tick
            for tick in (0.5, 0.7, 0.85, 1, 1.2, 1.5, 2, 3)
            if 0.9 * results["ratio"].min() < tick < 1.1 * results["ratio"].max()
        ]
    )
    axes.minorticks_off()
    axes.legend(loc="upper left")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "arena"}):
        axes.figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    show(parser.parse_args().results)
