"""The names that users choose from, importable without NumPy."""

METHOD_NAMES = (
    "auto",
    "best",
    "mean",
    "weighted",
    "rank",
    "plurality",
    "majority",
    "weighted_vote",
    "hill_climb",
    "restart",
    "anneal",
    "genetic",
    "greedy",
    "stack",
)
STACKER_NAMES = ("linear", "tree", "lightgbm")
