"""A run's pairs of outputs, as a person is asked about them."""

import json
from dataclasses import dataclass

from whatifd.base.estimate import TOLERANCE
from whatifd.base.hashing import digest
from whatifd.report.data import PROBE, ArmEvidence, Evidence, ReportData, TraceResult, TurnEvidence
from whatifd.traces.messages import parse_structure
from whatifd.verdict.outcome import Arm, shares_of


@dataclass(frozen=True, kw_only=True)
class OutputPair:
    """One case's two outputs.

    Attributes:
        outputs: By hash, in the order of the hashes, so that nothing in it tells the arms apart.
            Where both arms gave the same output, it has one.
        candidate: The hash of the candidate's.
        judged: 1 where the judge prefers the candidate, -1 where the control, and else 0.
        cluster: The first trace id among the cases that are resampled with this one.
        weight: The case's share of its trace.
    """

    row: TraceResult
    question: Evidence
    outputs: dict[str, dict[str, object]]
    candidate: str
    judged: int
    cluster: str
    weight: float

    @property
    def key(self) -> str:
        """Names the case and the exact outputs, whichever arm gave which."""
        return digest(list(self.outputs))

    @property
    def differs(self) -> bool:
        return len(self.outputs) > 1

    @property
    def is_sampled(self) -> bool:
        """A probe's traces were sought out, so they are no part of a random sample."""
        return self.row.cohort != PROBE


def pairs_of(report: ReportData) -> list[OutputPair]:
    """The scored cases with a whole output in both arms, in a random order that every run shares."""
    rows, epsilon = report.all_traces, report.decision_policy.practical_delta_epsilon + TOLERANCE
    shares = shares_of(row.case for row in rows)
    clusters = {row.cluster: row.trace_id for row in sorted(rows, key=lambda r: r.trace_id, reverse=True)}
    pairs = []
    for row in sorted(rows, key=lambda row: digest("review", row.case)):
        if not (evidence := row.evidence) or row.delta is None:
            continue
        control, candidate = _first(evidence, "control"), _first(evidence, "candidate")
        if not (control and candidate):
            continue
        shown = [_shown(control), _shown(candidate)]
        hashes = [digest(row.case, evidence.input, output) for output in shown]
        outputs = dict(zip(hashes, shown, strict=True))
        pairs.append(
            OutputPair(
                row=row,
                question=evidence,
                outputs={name: outputs[name] for name in sorted(outputs)},
                candidate=hashes[1],
                judged=(row.delta > epsilon) - (row.delta < -epsilon),
                cluster=row.trace_id if row.cluster is None else clusters[row.cluster],
                weight=shares[row.case],
            )
        )
    return pairs


def _shown(output: ArmEvidence | TurnEvidence) -> dict[str, object]:
    """More would tell the score, or which arm has repeats, or which left the recorded conversation."""
    shown: dict[str, object] = {"text": output.text}
    if output.tool_calls:
        shown["tool_calls"] = [{**dict(call), "args": _sorted(call.args)} for call in output.tool_calls]
    if isinstance(output, TurnEvidence):
        shown["user"] = output.user
    elif output.turns:
        shown["turns"] = list(map(_shown, output.turns))
    return shown


def _sorted(arguments: str) -> str:
    """A model's order of keys would give its arm away, and is no difference to ask about."""
    value = parse_structure(arguments)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _first(evidence: Evidence, arm: Arm) -> ArmEvidence | None:
    """Not the repeat that scored lowest, which would count against the arm that has more of them."""
    output = evidence.first_repeat.get(arm) or evidence.arms.get(arm)
    return None if output is None or output.partial else output
