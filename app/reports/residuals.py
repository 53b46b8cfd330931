"""How a regression errs."""

import numpy as np
from matplotlib.axes import Axes

from ..problem.labels import Labels, Prediction
from .charts import BLUE, GREY, ORANGE, chart
from .formats import brief, signed
from .page import Key, Panel
from .sampling import rows_used, sample_rows

_MOST_POINTS = 3_000


def residual_panels(labels: Labels, prediction: Prediction) -> list[Panel]:
    truth, predicted = labels.y, prediction.scores[:, 0].astype(np.float64)
    residuals, shown = truth - predicted, sample_rows(len(truth), _MOST_POINTS)
    alpha = float(np.clip(500 / len(shown), 0.25, 0.7))
    low, high = np.quantile(residuals, [0.05, 0.95])

    def dots(axes: Axes, values: np.typing.NDArray[np.float64]) -> None:
        axes.scatter(predicted[shown], values[shown], 7, BLUE, alpha=alpha, lw=0, rasterized=True)

    def against_truth(axes: Axes) -> None:
        dots(axes, truth)
        ends = [predicted[shown].min(), predicted[shown].max()]
        axes.plot(ends, ends, color=ORANGE, lw=1.2)

    def against_prediction(axes: Axes) -> None:
        dots(axes, residuals)
        axes.axhline(0, color=GREY, lw=1)
        tenths = np.array_split(np.argsort(predicted), min(10, len(predicted)))
        means = [[predicted[rows].mean(), residuals[rows].mean()] for rows in tenths]
        axes.plot(*np.transpose(means), "o-", color=ORANGE, ms=3)

    def spread(axes: Axes) -> None:
        ends = tuple(np.quantile(residuals, [0.005, 0.995]))
        axes.stairs(*np.histogram(residuals, 40, ends), fill=True, color=BLUE, alpha=0.8)
        axes.axvline(0, color=GREY, lw=1)

    return [
        Panel(
            "Actual against predicted",
            f"Perfect predictions lie on the line. Dots are {rows_used(len(shown), len(truth))}.",
            chart=chart(against_truth, "Predicted", "Actual", 2),
            span=2,
        ),
        Panel(
            "Residuals",
            "Above 0, the model predicted too little.",
            chart=chart(against_prediction, "Predicted", "Actual minus predicted", 2),
            legend=[Key("mean in each tenth of the predictions", ORANGE)],
            span=2,
        ),
        Panel(
            "Size of the errors",
            f"Half are within ±{brief(float(np.median(np.abs(residuals))), 3)}, and 90% between "
            f"{brief(low, 3)} and {brief(high, 3)}. The mean is {signed(residuals.mean())}. "
            "Rows count equally here, and the outer 1% are not drawn.",
            chart=chart(spread, "Actual minus predicted", "Rows", 2),
            span=2,
        ),
    ]
