"""The geometry of the chart of quality against cost. Positions are percentages, from the bottom left."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log10

from whatifd.compare.records import CompareData, Figures
from whatifd.compare.wording import quality
from whatifd.report.charts import Axis

# In percent of the chart on a phone, where labels take the most room.
_LETTER_WIDTH, _LABEL_GAP, _WIDEST_LABEL, _LABEL_HEIGHT = 2.4, 5, 40, 6


@dataclass(frozen=True, kw_only=True)
class Point:
    """`shift` moves its label down from the dot, clear of other labels."""

    name: str
    state: str
    x: float
    y: float
    low: float
    high: float
    shift: float = 0

    @property
    def is_label_left(self) -> bool:
        return self.x + self._label_width > 100

    @property
    def _label_width(self) -> float:
        return _LABEL_GAP + min(len(self.name) * _LETTER_WIDTH, _WIDEST_LABEL)

    @property
    def reach(self) -> tuple[float, float]:
        """From where to where the dot and its label lie, across."""
        start = self.x - self._label_width if self.is_label_left else self.x
        return start, start + self._label_width


@dataclass(frozen=True, kw_only=True)
class Chart:
    """`frontier` joins the points that no other beats on both counts."""

    measure: str
    points: list[Point]
    frontier: list[Point]
    x_ticks: list[tuple[float, str]]
    y_axis: Axis


def chart_of(report: CompareData) -> Chart | None:
    """Against latency where no candidate's cost is known."""
    by_cost = any(row.cost_per_1000_usd is not None for row in report.candidates)

    def across(figures: Figures) -> float | None:
        return figures.cost_per_1000_usd if by_cost else figures.latency_median_s

    every = [
        ("today", "today", across(report.today), 0.0, 0.0, 0.0),
        *(
            (r.name, r.verdict_state if r.state == "settled" else "", across(r), *quality(r))
            for r in report.candidates
        ),
    ]
    known = [
        (n, s, x, y, low or 0, high or 0)
        for n, s, x, y, low, high in every
        if x is not None and y is not None
    ]
    if all(state == "today" for _, state, *_ in known):
        return None
    at, ticks = _scale([x for _, _, x, *_ in known])
    axis, points = Axis.over([0, *(value for each in known for value in each[3:])]), list[Point]()
    for name, state, x, y, low, high in sorted(known, key=lambda each: (-each[3], each[2])):
        point = Point(name=name, state=state, x=at(x), y=axis.at(y), low=axis.at(low), high=axis.at(high))
        start, end = point.reach
        near = [each.y - each.shift for each in points if each.reach[0] < end and start < each.reach[1]]
        points.append(replace(point, shift=max([0, *(point.y - label + _LABEL_HEIGHT for label in near)])))
    frontier: list[Point] = []
    for point in sorted(points, key=lambda point: (point.x, -point.y)):
        if not frontier or point.y > frontier[-1].y:
            frontier.append(point)
    return Chart(
        measure="Cost for 1,000 traces" if by_cost else "Median latency",
        points=points,
        frontier=frontier,
        x_ticks=[(at(tick), f"${tick:,g}" if by_cost else f"{tick:g} s") for tick in ticks],
        y_axis=axis,
    )


def _scale(values: Sequence[float]) -> tuple[Callable[[float], float], list[float]]:
    """A value's position, and the ticks. Prices that differ tenfold get a logarithmic scale."""
    least, most = min(values), max(values) or 1
    if least > 0 and most / least > 10:
        first, last = floor(log10(least)), ceil(log10(most * 1.3))
        ticks = [10.0**power for power in range(first, last + 1)]
        return lambda value: round(100 * (log10(value) - first) / (last - first), 2), ticks
    unit = 10.0 ** floor(log10(most / 4))
    step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= most / 4)
    axis = Axis(0, step * ceil(most * 1.15 / step), step)
    return axis.at, axis.ticks
