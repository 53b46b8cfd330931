"""The two recipes in examples/, as the tables of docs/recipes.md."""

import tempfile
from pathlib import Path

from harness import print_row, stackyard
from index import DataSet, data_sets, parser_for

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
_TEXT_ROWS = 5000


def run_recipe(recipe: str, file: Path, data: DataSet, folder: Path) -> list[dict[str, object]]:
    config = EXAMPLES / recipe / "stackyard.toml"
    seconds, _ = stackyard(folder, "run", file, *data.target_options, "--config", config)
    print(f"\n{recipe} on {data.name}: {seconds:.0f} s\n")
    return list(stackyard(folder, "leaderboard")[1]["runs"])


def text(data: DataSet, folder: Path) -> None:
    file = folder / "titles.csv"
    data.read().sample(frac=1, random_state=0).head(_TEXT_ROWS).to_csv(file, index=False)
    runs = run_recipe("text", file, data, folder)
    print_row(["Model", "Parameters", "Accuracy over folds"], header=True)
    for run in sorted(runs, key=lambda run: str(run["learner"])):
        params = ", ".join(f"{k} {v}" for k, v in run["params"].items() if k != "view")
        print_row([run["learner"], params, f"{run['mean']:.4f} ± {run['std']:.4f}"])
    for options in (["--method", "stack", "--stacker", "tree"], ["--method", "auto"]):
        _, built = stackyard(folder, "ensemble", *options)
        over_folds = f"{built['fold_mean']:.4f} ± {built['fold_std']:.4f}"
        print_row([f"`{' '.join(options)}`", built["method"], over_folds])


def defects(data: DataSet, folder: Path) -> None:
    runs = run_recipe("defects", data.path, data, folder)
    print_row(["Model", "Fitted AUC", "Honest AUC"], header=True)
    for run in runs:
        print_row([run["learner"], "", f"{run['score']:.4f}"])
    for method in ("mean", "hill_climb --per-fold", "hill_climb"):
        _, built = stackyard(folder, "ensemble", "--no-register", "--method", *method.split())
        print_row([f"`{method}`", f"{built['fitted_score']:.4f}", f"{built['score']:.4f}"])


def main() -> None:
    sets = data_sets(parser_for(__doc__).parse_args().datasets, ["thucnews_titles", "jm1"])
    for show, data in zip((text, defects), sets, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            show(data, Path(folder))


if __name__ == "__main__":
    main()
