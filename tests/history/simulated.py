"""Runs with given scores, taken through the same history and verdict calls as `whatifd fork` makes."""

from datetime import UTC, datetime, timedelta
from itertools import count

from whatifd.config import load_config
from whatifd.history.run_history import RunHistory
from whatifd.report.assemble import build_report
from whatifd.types.manifest import Fingerprints, RunManifest
from whatifd.types.methodology import ControlMethod
from whatifd.verdict.facts import Facts, MetricSpec
from whatifd.verdict.outcome import ArmScores, Missing, Outcome

_SAME = dict.fromkeys(Fingerprints.model_fields, "0")
_minutes = count()


class Project:
    """A folder with a config in `control.mode: baseline`."""

    def __init__(self, folder, *settings, name="whatifd"):
        folder.mkdir(exist_ok=True)
        self.path = folder / f"{name}.config.yaml"
        self.path.write_text(
            "experiment_shape: regression_check\nsource: {path: cases.jsonl}\ncontrol: {mode: baseline}\n"
        )
        self.config = load_config(self.path, settings=settings)

    def baseline(self, branch="main"):
        found = RunHistory(self.config, RunManifest(branch=branch)).baseline
        return found and found.run_id

    def run(self, scores, *, control=None, branch="main", complete=True, **changed):
        """`scores` is one score for 40 cases, a list or a dict. `control` is the run's own, if it has one."""
        scores = _by_id(scores)
        runtime = RunManifest(
            experiment=self.config.experiment,
            started_at=datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=next(_minutes)),
            branch=branch,
            fingerprints=Fingerprints(**_SAME | changed),
        )
        line = RunHistory(self.config, runtime)
        if control is not None or not line.baseline:
            controls = scores if control is None else _by_id(control)
        else:
            found = {name: line.control_scores((name, 0, None)) for name in scores}
            controls = {name: metrics["score"] for name, metrics in found.items() if metrics}
        outcomes = [
            Outcome(
                trace_id=name,
                turn=0,
                cohort="baseline",
                cluster=name,
                scores=ArmScores(
                    recorded=None, control=(controls.get(name, Missing.UNKNOWN),), candidate=(score,)
                ),
            )
            for name, score in scores.items()
        ]
        history, findings = line.compare(outcomes, runtime)
        facts = Facts(
            policy=self.config.decision,
            control=ControlMethod(mode=self.config.control.mode, verified=True, description=""),
            metrics=[MetricSpec("score")],
            findings=findings,
        )
        report = build_report([o for o in outcomes if o.trace_id in controls], facts, runtime=runtime)
        report = report.model_copy(update={"history": history})
        line.record(report, complete=complete)
        return report


def _by_id(scores):
    if isinstance(scores, dict):
        return scores
    listed = [scores] * 40 if isinstance(scores, int | float) else scores
    return {f"case-{index}": s if isinstance(s, Missing) else float(s) for index, s in enumerate(listed)}


def severities(report):
    return {finding.code: finding.severity for finding in report.decision_findings}


def run_id(report):
    return report.runtime.run_id
