"""What every format says of the probes."""

from whatifd.report.data import ReportData
from whatifd.report.text import count, signed
from whatifd.report.wording import Table, unit
from whatifd.verdict.probe_results import ProbeResult
from whatifd.verdict.probes import State

RESULTS: dict[State, str] = {
    "harmed": "harmed",
    "falling": "still falling",
    "broken": "both arms fail",
    "unfinished": "unfinished",
    "held": "held",
    "unscored": "could not show harm",
    "no_traces": "no traces",
    "left_out": "left out",
}
"""In the order in which they are listed."""

_NAMES = {"edit": "edit: {}", "changed_tool": "changed {}", "similar": "like trace {}"}


def name(probe: ProbeResult) -> str:
    return _NAMES.get(probe.kind, "{}").format(probe.seed)


def ordered(report: ReportData) -> list[ProbeResult]:
    """The gravest first, and then the edits."""
    return sorted(report.probes, key=lambda probe: (list(RESULTS).index(probe.state), probe.kind == "slice"))


def summary(report: ReportData) -> str:
    """Empty where no probe ran."""
    if not (ran := sum(probe.traces > 0 for probe in report.probes)):
        return ""
    more = len({(row.trace_id, row.turn) for row in report.probe_traces})
    noun = f"more {_unit(report)}"
    extra = f"{count(more, noun)}, which the cohorts' figures leave out" if more else f"no {noun}s"
    return f"{count(ran, 'probe')} looked for harm that a sample can miss, on {extra}."


def table(report: ReportData) -> Table:
    rows = [
        [
            name(probe),
            _share(probe.share),
            *(f"{number:,}" for number in (probe.traces, probe.worse, probe.better)),
            signed(probe.mean_delta),
            RESULTS[probe.state],
        ]
        for probe in ordered(report)
    ]
    header = ["Probe", "Traffic", f"{_unit(report).capitalize()}s", "Worse", "Better", "Delta", "Result"]
    return Table(header, rows, "lrrrrrl")


def texts(report: ReportData) -> list[tuple[str, str]]:
    """Each edit's words, where the profile has them."""
    return [(probe.seed, probe.text) for probe in ordered(report) if probe.text]


def _unit(report: ReportData) -> str:
    """A probe counts the steps of a turn as one."""
    return "trace" if unit(report) == "trace" else "turn"


def _share(share: float | None) -> str:
    return "-" if share is None else "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
