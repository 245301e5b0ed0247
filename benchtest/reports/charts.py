"""A standing's charts as data, which the page and the HTML report both draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from benchtest.analysis.causes import time_split
from benchtest.analysis.entry import Entry, Figure
from benchtest.analysis.groups import curves
from benchtest.analysis.standing import Standing
from benchtest.records.metrics import SMALLEST, TIME_PARTS, Metric
from benchtest.records.run import Contestant
from benchtest.reports.table import meaning, with_basis

Colours = Callable[[Contestant], str]


@dataclass(frozen=True)
class Key:
    label: str
    colour: str
    help: str = ""


@dataclass(frozen=True)
class Part:
    value: float
    colour: str
    title: str = ""


@dataclass(frozen=True)
class Bar:
    label: str
    text: str
    parts: Sequence[Part]
    low: float = 0
    high: float = 0


@dataclass(frozen=True)
class Mark:
    """A point or a tick. Places run from 0 to 1, rightwards and upwards."""

    text: str
    x: float = 0
    y: float = 0
    low: float = 0
    high: float = 0


@dataclass(frozen=True)
class Series:
    colour: str
    marks: Sequence[Mark]
    is_dashed: bool = False
    badge: str = ""
    """Written on its points."""


@dataclass(frozen=True)
class Span:
    """A row with a point and its interval. Places run from 0 to 1."""

    label: str
    text: str
    x: float
    low: float
    high: float


@dataclass(frozen=True)
class Chart:
    """It has bars, series or spans."""

    title: str
    note: str
    legend: Sequence[Key] = ()
    bars: Sequence[Bar] = ()
    series: Sequence[Series] = ()
    x_ticks: Sequence[Mark] = ()
    y_ticks: Sequence[Mark] = ()
    x_label: str = ""
    spans: Sequence[Span] = ()
    band: tuple[float, float] = (0, 0)
    """Shaded behind the spans. Its middle is no gap at all."""


def charts(standing: Standing, colour_of: Colours) -> list[Chart]:
    rates = (_rate_bars(standing, m, colour_of) for m in standing.metrics() if m.unit and m.title)
    found = [
        *(list(_plots(standing, colour_of)) or rates),
        _time_bars(standing),
        _scatter(standing, colour_of),
    ]
    return [chart for chart in found if chart and (chart.bars or chart.series)]


def _figures(standing: Standing, metric: Metric) -> list[tuple[Entry, Figure]]:
    return [(e, figure) for e in standing.ranking.entries if (figure := standing.ranking.figure(e, metric))]


def _title(metric: Metric) -> str:
    return metric.title.capitalize() or metric.label


def _rate_bars(standing: Standing, metric: Metric, colour_of: Colours) -> Chart:
    bars = []
    for entry, figure in _figures(standing, metric):
        text = with_basis(figure.text, figure.coverage, figure.method)
        bars.append(
            Bar(entry.name, text, [Part(figure.median, colour_of(entry.who))], figure.low, figure.high)
        )
    return Chart(f"{_title(metric)} ({metric.label})", f"Median and range, in {metric.unit}.", bars=bars)


def _time_bars(standing: Standing) -> Chart:
    bars = []
    for entry, figure in _figures(standing, standing.kind.criteria[-1]):
        split = zip(TIME_PARTS, time_split(entry, standing.kind), strict=False)
        if parts := [Part(part_s, m.name, f"{m.label}: {m.format(part_s)}") for m, part_s in split]:
            bars.append(Bar(entry.name + " (failed)" * (not entry.deliveries), figure.text, parts))
    legend = [Key(metric.label, metric.name, metric.meaning) for metric in TIME_PARTS]
    about = (
        "In the median repeat. A reply that was held back is split by the server's clock, if it gives one."
    )
    return Chart("Where the time went", about, legend, bars)


def _plots(standing: Standing, colour_of: Colours) -> Iterator[Chart]:
    names, found = {entry.who: entry.name for entry in standing.ranking.entries}, list(curves(standing))
    for breakdown in standing.kind.breakdowns:
        for metric in breakdown.plots:
            # A cached prompt's few new tokens say nothing about the speed of reading a long one.
            own = [c for c in found if c.figure == metric.name and not (c.cached and metric.name == "pp")]
            if not own or not (key := breakdown.key):
                continue
            xs = sorted({point.x for curve in own for point in curve.points})
            places = {x: (index + 0.5) / len(xs) for index, x in enumerate(xs)}
            top, y_ticks = _axis(max(point.y.high for curve in own for point in curve.points), metric)
            series = []
            for curve in own:
                marks = [
                    Mark(
                        f"{names[curve.contestant]}: {with_basis(p.y.text, p.y.coverage, p.y.method)}",
                        places[p.x],
                        p.y.median / top,
                        p.y.low / top,
                        p.y.high / top,
                    )
                    for p in curve.points
                ]
                series.append(Series(colour_of(curve.contestant), marks, curve.cached))
            dashed = f" Dashed: {breakdown.variant}." * any(curve.cached for curve in own)
            legend = [Key(names[who], colour_of(who)) for who in dict.fromkeys(c.contestant for c in own)]
            x_ticks = [Mark(key.format(x), place) for x, place in places.items()]
            title, note = f"{_title(metric)} by {key.title or key.label}", meaning(metric) + dashed
            yield Chart(title, note, legend, (), series, x_ticks, y_ticks, key.title)


def _scatter(standing: Standing, colour_of: Colours) -> Chart | None:
    ranking, speed = standing.ranking, standing.kind.criteria[-1]
    scores = [m for m in ranking.criteria if m.scale in ("score", "marks") and _figures(standing, m)]
    if not scores or speed.scale != "ratio":
        return None
    extents = [metric for metric in ranking.criteria if metric.scale == "extent"]

    def work(entry: Entry) -> list[float]:
        return [figure.median for metric in extents if (figure := entry.figure(metric))]

    # One that did less of the work would look quick, or right, for that reason alone.
    spent = {
        entry: figure
        for entry, figure in _figures(standing, speed)
        if work(entry) == work(ranking.entries[0])
    }
    points = [
        (entry, spent[entry], score) for entry, score in _figures(standing, scores[0]) if entry in spent
    ]
    if len(points) < 2:
        return None
    place, x_ticks = _x_axis([figure.median for figure in spent.values()], speed)
    top, y_ticks = _axis(max(1, *(score.median for _, _, score in points)), scores[0])
    legend, series = [], []
    for number, (entry, x, y) in enumerate(points, 1):
        legend.append(Key(f"{number}. {entry.name}: {y.text} in {x.text}", colour_of(entry.who)))
        series.append(
            Series(
                legend[-1].colour,
                [Mark(legend[-1].label, place(x.median), y.median / top)],
                badge=str(number),
            )
        )
    note = f"Higher and further {'left' if speed.best == 'low' else 'right'} is better."
    return Chart(f"{scores[0].label} against speed", note, legend, (), series, x_ticks, y_ticks, speed.title)


def _axis(most: float, metric: Metric) -> tuple[float, list[Mark]]:
    """Round ticks from zero to at least `most`, and the last of them."""
    rough = max(most, SMALLEST) / 4
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(multiple * power for multiple in (1, 2, 2.5, 5, 10, 20) if multiple * power >= rough)
    steps = max(1, math.ceil(most / step - 1e-9))
    return step * steps, [Mark(metric.format(step * n), n / steps, n / steps) for n in range(steps + 1)]


def _x_axis(values: Sequence[float], metric: Metric) -> tuple[Callable[[float], float], list[Mark]]:
    if min(values) <= SMALLEST or max(values) <= 8 * min(values):
        top, ticks = _axis(max(values), metric)
        return lambda value: value / top, ticks
    # By powers of ten, so that one cell that timed out does not press all the others against the axis.
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    ticks = [Mark(metric.format(10.0**n), (n - low) / (high - low)) for n in range(low, high + 1)]
    return lambda value: (math.log10(value) - low) / (high - low), ticks
