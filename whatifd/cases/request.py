"""From the flags of `whatifd cases add` to the turns that they name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from whatifd.base.home import CONFIG_NAME, home_of
from whatifd.cases.choose import Turn, got_fixed, got_worse, rescued, turns_of_run, turns_of_source
from whatifd.config import Config, load_config
from whatifd.config.filter import parse_filter
from whatifd.errors import WhatifdError
from whatifd.report.data import TraceResult
from whatifd.report.result import BaseReport
from whatifd.report.view import find_run
from whatifd.report.wording import undone_fix
from whatifd.traces.adapters import fetch_traces
from whatifd.traces.filtered import matching_traces, with_filter
from whatifd.traces.matching import Affected
from whatifd.traces.trace import MUST_PASS
from whatifd.traces.turns import replayable_turns, turns_with_text


@dataclass
class Request:
    """`notes` are the limits of what was read, and `source` has the paths that it was read from."""

    config_path: Path | None
    settings: Sequence[str]
    run: str | None
    notes: Sequence[str] = ()
    source: Sequence[Path] = ()

    def every(self) -> list[Turn]:
        return self._turns(self._report.traces)

    def worse(self) -> list[Turn]:
        rows = got_worse(self._report)
        if not rows and (undone := undone_fix(self._report)):
            self.notes = [undone, "Those cases are already in the run's fixed set."]
        return self._turns(rows)

    def fixed(self) -> list[Turn]:
        return [replace(turn, tags=[MUST_PASS]) for turn in self._turns(got_fixed(self._report))]

    def named(self, trace_ids: Sequence[str], turn: int | None) -> list[Turn]:
        """The turns that the run had. Unless a run is named, the source is asked for any other trace."""
        rows = {name: self._rows_of(name) if self.run or self._has_run else [] for name in trace_ids}
        absent = [name for name in trace_ids if not rows[name]]
        if absent and self.run:
            raise WhatifdError(f"That run has no trace {absent[0]!r}. Leave out --run to ask the source.")
        turns = self._turns([row for each in rows.values() for row in each])
        if absent:
            turns += turns_of_source(self._config, fetch_traces(self._config, absent), None)
        if turn is None:
            return turns
        traces = {each.trace.trace_id: each.trace for each in turns}.values()
        for trace in traces:
            if not trace.why_unreplayable and turn not in (known := replayable_turns(trace)):
                listed = ", ".join(map(str, known))
                raise WhatifdError(f"{trace.trace_id!r} has no turn {turn} to replay. Use one of {listed}.")
        tags = {each.trace.trace_id: each.tags for each in turns if each.number == turn}
        return [Turn(trace, turn, tags.get(trace.trace_id, ())) for trace in traces]

    def matching(self, text: str, affected_of: Callable[[Config], Affected | None]) -> list[Turn]:
        config = with_filter(self._config if self.run else self._load(Path(CONFIG_NAME)), text)
        found, self.notes = matching_traces(config, affected=affected_of(config))
        if not self.run:
            return list(turns_of_source(config, found, text))
        terms = parse_filter(text)
        worded = {trace.trace_id: turns_with_text(trace, terms) for trace in found}
        rows = [row for row in self._report.all_traces if row.trace_id in worded]
        if not (
            rows := [row for row in rows if not worded[row.trace_id] or row.turn in worded[row.trace_id]]
        ):
            raise WhatifdError("No case of that run matches the filter. Leave out --run to ask the source.")
        return self._turns(rows)

    def _turns(self, rows: Sequence[TraceResult]) -> list[Turn]:
        return turns_of_run(self._config, rows, rescued(self._report)) if rows else []

    def _rows_of(self, name: str) -> list[TraceResult]:
        """With a named run the start of an id will do. Without, it may be the whole id of another trace."""
        rows = self._report.all_traces
        if (exact := [row for row in rows if row.trace_id == name]) or not self.run:
            return exact
        begun = [row for row in rows if row.trace_id.startswith(name)]
        if len(ids := list(dict.fromkeys(row.trace_id for row in begun))) > 1:
            raise WhatifdError(f"Several traces start with {name!r}, such as {', '.join(ids[:3])}. Name one.")
        return begun

    @cached_property
    def _has_run(self) -> bool:
        try:
            return bool(self._found)
        except WhatifdError:
            return False

    @cached_property
    def _found(self) -> tuple[Path, BaseReport]:
        return find_run(self.config_path, self.run, BaseReport)

    @property
    def _report(self) -> BaseReport:
        path, report = self._found
        if not report.all_traces:
            raise WhatifdError(f"{path} lists no traces, as under the minimal profile. Use a fuller report.")
        return report

    @cached_property
    def _config(self) -> Config:
        """The run's own, which lies beside the folder that the run is kept in."""
        if not (self.run or self._has_run):
            return self._load(Path(CONFIG_NAME))
        path, report = self._found
        named, project = Path(report.runtime.config_path or CONFIG_NAME), path.parent.parent.parent
        return self._load(project / named.name if path.parent.parent == home_of(project) else named)

    def _load(self, default: Path) -> Config:
        config = load_config(self.config_path or default, settings=self.settings)
        self.source = config.files
        return config
