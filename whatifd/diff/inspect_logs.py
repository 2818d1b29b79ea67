"""The scores in an Inspect AI log, by sample. Each epoch is a repeat, and each scorer a metric."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from inspect_ai.log import EvalLog, EvalSampleSummary, read_eval_log, read_eval_log_sample_summaries

from whatifd.base.hashing import digest
from whatifd.diff.metrics import Run, case_scores, metric_names
from whatifd.diff.tables import tags_in
from whatifd.errors import SourceError
from whatifd.history.drift import ScoreSet
from whatifd.scoring.values import to_grade
from whatifd.traces.formats.inspect_logs import inspect_errors, score_values
from whatifd.traces.slices import slice_names
from whatifd.types.manifest import Fingerprints
from whatifd.verdict.outcome import Missing


def read_inspect_scores(path: Path, scale: tuple[float, float], slice_key: str | None = None) -> ScoreSet:
    with inspect_errors(str(path)):
        log = read_eval_log(path.resolve(), header_only=True)
        samples = read_eval_log_sample_summaries(path.resolve())
    epochs: defaultdict[str, list[Run]] = defaultdict(list)
    for sample in samples:
        epochs[str(sample.id)].append(_values(sample, path, scale) if sample.error is None else Missing.ERROR)
    names = metric_names(epochs.values())
    if not names:
        raise SourceError(f"{path} holds no scores. Score it with inspect score.")
    key = slice_key and slice_key.removeprefix("metadata.")
    slices = {
        str(s.id): slice_names(tags_in(s.metadata.get("tags")), (), key, key and s.metadata.get(key))
        for s in samples
    }
    cases = [replace(case_scores(item, runs, names), slices=slices[item]) for item, runs in epochs.items()]
    return ScoreSet(
        name=str(path),
        cases={case.key: case for case in cases},
        fingerprints=_fingerprints(log, samples),
        weights=dict.fromkeys(names, 1) if len(names) > 1 else {},
        complete=log.status == "success",
    )


def _values(sample: EvalSampleSummary, path: Path, scale: tuple[float, float]) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, value in score_values(sample):
        grade = to_grade(value, scale)
        if grade.fault and grade.fault.code == "score_out_of_range":
            raise SourceError(
                f"{path}: {name} gave a score outside {scale[0]:g}..{scale[1]:g}. Give the worst and the "
                "best with --range, such as --range 1 5."
            )
        if not grade.fault:
            found[name] = grade.values[""]
    return found


def _fingerprints(log: EvalLog, samples: list[EvalSampleSummary]) -> Fingerprints:
    spec, scorers = log.eval, log.eval.scorers or []
    role = (spec.model_roles or {}).get("grader") or []
    graders = [grader.model for grader in (role if isinstance(role, list) else [role])]
    graded = [s for s in scorers if "model_graded" in s.name and not (s.options or {}).get("model")]
    # With no grader named, Inspect has the model under test grade itself.
    judge = graders or ([spec.model] if graded else [])
    steps = [(step.solver, step.params) for step in log.plan.steps]
    return Fingerprints(
        agent=digest(spec.task, steps, log.plan.config.model_dump(mode="json", exclude_none=True)),
        model=digest(spec.model),
        judge=digest(judge) if scorers else None,
        rubric=digest(sorted(digest(s.name, s.options or {}) for s in scorers)) if scorers else None,
        cases=digest({str(s.id): (_question(s), s.target) for s in samples}),
    )


def _question(sample: EvalSampleSummary) -> str | list[str]:
    return sample.input if isinstance(sample.input, str) else [message.text for message in sample.input]
