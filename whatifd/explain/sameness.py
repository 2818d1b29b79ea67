"""Whether today's change and scorer are those of the run to explain."""

from whatifd.changes.records import Change
from whatifd.errors import WhatifdError
from whatifd.report.data import ReportData
from whatifd.types.manifest import RunManifest

_MOST_NAMES = 5


def check_same(report: ReportData, today: Change, runtime: RunManifest) -> None:
    """Raises `WhatifdError` if not. An older report does not say what its change was."""
    then, before, now = report.change, report.runtime.fingerprints, runtime.fingerprints
    differences = [
        *(["the scorer"] if (before.judge, before.rubric) != (now.judge, now.rubric) else ()),
        *(["experiment_shape"] if report.experiment_shape != runtime.experiment_shape else ()),
    ]
    if isinstance(then, Change):
        hashes = then.fingerprints
        differences += [name for name in hashes if today.fingerprints.get(name) != hashes[name]]
        has_files = any(edit.kind == "file" for edit in then.edits)
        differences += ["the base commit"] if has_files and then.base_commit != today.base_commit else []
    if differences:
        raise WhatifdError(
            f"Run {report.runtime.run_id} tested something else than what is here now, which differs in "
            f"{', '.join(differences[:_MOST_NAMES])}. Give the same --config and --set as that run had, or "
            "run whatifd fork --explain on what is here."
        )
