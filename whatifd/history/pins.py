"""Pinning a run as the one that every branch is compared with."""

from pathlib import Path

from whatifd import git
from whatifd.errors import WhatifdError
from whatifd.history.lineage import find_run
from whatifd.history.records import RunSummary
from whatifd.history.store import Pin, RunStore


def pin(project: Path, experiment: str, name: str | None) -> RunSummary:
    """Make a run the baseline of every branch. With no name, the latest complete run on this branch."""
    store = RunStore(project)
    runs = store.of(experiment)
    if name is None:
        branch = git.current_branch(project)
        run = next((run for run in reversed(runs) if run.complete and run.branch == branch), None)
    else:
        run = find_run(runs, name)
        if run is None and (other := find_run(store.runs, name)):
            raise WhatifdError(
                f"{other.run_id} is a run of {other.experiment}, not of {experiment}. Name its config "
                "with --config."
            )
    if run is None:
        wanted = f"run {name}" if name else "complete run on this branch"
        raise WhatifdError(f"{experiment} has no {wanted} in {store.folder}. See whatifd runs.")
    if not run.complete or run.score is None:
        problem = "has no scores" if run.complete else "was stopped early, or ran only some cases"
        raise WhatifdError(f"{run.run_id} {problem}, so it cannot be a baseline. Pin another.")
    store.save_pin(Pin(experiment=experiment, run_id=run.run_id, started_at=run.started_at))
    return run


def unpin(project: Path, experiment: str) -> Pin | None:
    """Release the pin, and return it. The level that it accepted stays accepted."""
    store = RunStore(project)
    found = store.pin_of(experiment)
    if not found or not found.active:
        return None
    store.save_pin(found.model_copy(update={"active": False}))
    return found
