"""Charts of training and evaluation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spixgraph.io.files import PathLike, replacing
from spixgraph.metrics.reliability import Calibration


def plot_history(history: Sequence[Mapping[str, float]], path: PathLike) -> None:
    """Write one small chart for each metric, against the epoch.

    Args:
        history: A dict for each epoch, with "epoch" and the value of each metric.
        path: The PNG file to write.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> history = [{"epoch": 1, "loss": 0.9}, {"epoch": 2, "loss": 0.4}]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.viz.plot_history(history, f"{folder}/history.png")
    """
    names = [name for name in history[0] if name != "epoch"]
    columns = min(len(names), 4)
    rows = math.ceil(len(names) / columns)
    figure = Figure((3 * columns, 2.4 * rows), dpi=80)
    figure.subplots_adjust(0.06, 0.2 / rows, 0.98, 1 - 0.14 / rows, 0.35, 0.55)
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, index, title=name.replace("_", " "), xlabel="epoch")
        axes.plot([row["epoch"] for row in history], [row[name] for row in history], marker=".")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    save_figure(figure, path)


def plot_precision_recall(curves: Mapping[str, tuple[Sequence[float], Sequence[float]]], path: PathLike) -> None:
    """Write a chart of precision against recall, with a line for each model.

    Args:
        curves: By each model's name, its precisions and its recalls at rising thresholds, such as the curves of
            `metrics.evaluate_foreground`. A line ends at its highest precision.
        path: The PNG file to write.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> curves = {"mine": ([0.5, 0.8, 0.9], [1.0, 0.7, 0.3])}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.viz.plot_precision_recall(curves, f"{folder}/curves.png")
    """
    figure = Figure((5.5, 4.5), dpi=110, layout="constrained")
    axes = figure.add_subplot(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1))
    lines = []
    for precision, recall in curves.values():
        # Past its peak, precision falls only because images without any prediction count as 0.
        end = max(range(len(precision)), key=precision.__getitem__) + 1
        lines += axes.plot(recall[:end], precision[:end])
    _legend(axes, lines, list(curves), "lower left")
    save_figure(figure, path)


def plot_reliability(calibrations: Mapping[str, Calibration], path: PathLike) -> None:
    """Write a chart of how often events happen against their predicted probability, with a line for each model.

    A well-calibrated model follows the diagonal. A panel below shows the share of predictions in each bin.

    Args:
        calibrations: By each model's name, its result from `metrics.calibration`.
        path: The PNG file to write.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> calibration = sg.metrics.calibration([0.1, 0.6, 0.9], [0, 1, 1])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.viz.plot_reliability({"mine": calibration}, f"{folder}/reliability.png")
    """
    figure = Figure((5, 5.5), dpi=110, layout="constrained")
    axes, below = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    axes.plot((0, 1), (0, 1), color="grey", linestyle=":")
    lines = []
    for each in calibrations.values():
        filled, bins = each.share > 0, len(each.share)
        lines += axes.plot(each.predicted[filled], each.observed[filled], marker="o", markersize=4, clip_on=False)
        below.stairs(each.share, [edge / bins for edge in range(bins + 1)], color=lines[-1].get_color())
    _legend(axes, lines, [f"{name}: error {each.error:.3f}" for name, each in calibrations.items()], "upper left")
    axes.set(ylabel="observed share", xlim=(0, 1), ylim=(0, 1))
    below.set(xlabel="predicted probability", ylabel="weight")
    save_figure(figure, path)


def _legend(axes: Any, lines: Sequence[Any], names: Sequence[str], corner: str) -> None:
    for text in axes.legend(lines, names, loc=corner).get_texts():
        text.set_parse_math(False)
    axes.grid(alpha=0.3)


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, format="png")
