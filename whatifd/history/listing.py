"""`whatifd runs` and `whatifd baseline`: looking at the records, and pinning one."""

from whatifd import git
from whatifd.config import Config
from whatifd.errors import WhatifdError
from whatifd.history.lineage import Lineage, find_run, lineage_of
from whatifd.history.records import RunSummary
from whatifd.history.store import Pin, RunStore


def current_lineage(store: RunStore, config: Config, branch: str | None = None) -> Lineage:
    """What the next run on this branch, or else on the checked-out one, would be held to."""
    return lineage_of(store, config.experiment, branch or git.current_branch(config.folder), config.history)


def pin(config: Config, name: str | None) -> RunSummary:
    """Make a run the baseline of every branch. With no name, the latest complete run on this branch."""
    store = RunStore(config.folder)
    runs = store.of(config.experiment)
    if name is None:
        branch = git.current_branch(config.folder)
        run = next((run for run in reversed(runs) if run.complete and run.branch == branch), None)
    else:
        run = find_run(runs, name)
        if run is None and (other := find_run(store.runs, name)):
            raise WhatifdError(
                f"{other.run_id} is a run of {other.experiment}, not of {config.experiment}. Name its config "
                "with --config."
            )
    if run is None:
        wanted = f"run {name}" if name else "complete run on this branch"
        raise WhatifdError(f"{config.experiment} has no {wanted} in {store.folder}. See whatifd runs.")
    if not run.complete or run.score is None:
        problem = "has no scores" if run.complete else "was stopped early, or ran only some cases"
        raise WhatifdError(f"{run.run_id} {problem}, so it cannot be a baseline. Pin another.")
    store.save_pin(Pin(experiment=config.experiment, run_id=run.run_id, started_at=run.started_at))
    return run


def unpin(config: Config) -> Pin | None:
    """Release the pin, and return it. The level that it accepted stays accepted."""
    store = RunStore(config.folder)
    found = store.pin_of(config.experiment)
    if not found or not found.active:
        return None
    store.save_pin(found.model_copy(update={"active": False}))
    return found
