"""Which earlier runs a new run is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass

from whatifd.config.history import HistoryConfig
from whatifd.errors import WhatifdError
from whatifd.history.records import BaselineSource, RunSummary
from whatifd.history.store import RunStore

MIN_ID_PART = 4


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """The complete runs that lead up to a new one, oldest first.

    Attributes:
        since_accepted: Those from the run that was pinned last, which is then the first of them.
        accepted_runs: Those of `since_accepted` that passed or were pinned.
    """

    baseline: RunSummary | None
    source: BaselineSource | None
    runs: list[RunSummary]
    since_accepted: list[RunSummary]
    accepted_runs: list[RunSummary]


def lineage_of(store: RunStore, experiment: str, branch: str | None, config: HistoryConfig) -> Lineage:
    """Raises where the pinned run is gone, or the strategy needs a pin and there is none."""
    complete = [run for run in store.of(experiment) if run.complete]
    runs = _on_branch(complete, branch, config.fallback_baseline) if config.branch_aware else complete
    pin = store.pin_of(experiment)
    accepted = [run for run in complete if pin and run.run_id == pin.run_id]
    later = [run for run in runs if not pin or run.started_at > pin.started_at]

    source: BaselineSource | None
    if pin and pin.active:
        if not accepted:
            raise WhatifdError(
                f"The pinned run {pin.run_id} is not in {store.folder}. Restore its record, pin another "
                "with whatifd baseline pin RUN, or run whatifd baseline unpin."
            )
        baseline, source = accepted[0], "pinned"
    elif config.strategy == "pinned":
        raise WhatifdError(
            f"history.strategy is pinned, but {experiment} has no pin in {store.folder}. Pin a run with "
            "whatifd baseline pin RUN. To make a first run, add --set history.strategy=last_passing."
        )
    elif not (passing := [run for run in runs if run.passing]):
        return Lineage(baseline=None, source=None, runs=runs, since_accepted=[], accepted_runs=[])
    else:
        baseline, source = passing[-1], "any_branch"
        if config.branch_aware:
            source = "same_branch" if baseline.branch == branch else "fallback_branch"
    return Lineage(
        baseline=baseline,
        source=source,
        runs=runs,
        since_accepted=accepted + later,
        accepted_runs=accepted + [run for run in later if run.passing],
    )


def _on_branch(runs: list[RunSummary], branch: str | None, fallback: str) -> list[RunSummary]:
    """The branch's runs, and the fallback's up to the branch's first pass."""
    first_pass = next((i for i, run in enumerate(runs) if run.branch == branch and run.passing), len(runs))
    return [
        run
        for i, run in enumerate(runs)
        if run.branch == branch or (run.branch == fallback and i < first_pass)
    ]


def find_run(runs: Sequence[RunSummary], name: str) -> RunSummary | None:
    """The run with this id, or the only one whose id starts or ends so."""
    matches = [run for run in runs if run.run_id == name]
    if not matches and len(name) >= MIN_ID_PART:
        matches = [run for run in runs if run.run_id.startswith(name) or run.run_id.endswith(name)]
    if len(matches) > 1:
        raise WhatifdError(f"{name} fits {len(matches)} runs. Give more of the id; whatifd runs lists them.")
    return matches[0] if matches else None
