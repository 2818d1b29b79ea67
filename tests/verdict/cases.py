"""Short ways to write outcomes."""

from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts
from whatifd.verdict.outcome import ArmScores, Missing, Outcome

ERROR, UNKNOWN = Missing.ERROR, Missing.UNKNOWN
SAME, BROKEN = (1, 1, 1), (1, 1, 0)
FIXED, STUCK = (0, 0, 1), (0, 0, 0)


def scores(recorded, control, candidate):
    control, candidate = (arm if isinstance(arm, tuple) else (arm,) for arm in (control, candidate))
    return ArmScores(recorded=recorded, control=control, candidate=candidate)


def cohort(rows, name="baseline", **fields):
    """An outcome for each (recorded, control, candidate). Each field is a function of the index."""
    return [
        Outcome(
            **{"trace_id": f"{name}{i}", "cohort": name, "cluster": f"{name}{i}", "scores": scores(*row)}
            | {key: value(i) for key, value in fields.items()}
        )
        for i, row in enumerate(rows)
    ]


def check(rows, **facts):
    return decide(cohort(rows), Facts(**facts))


def rescue(rows, baseline=(SAME,) * 40, **facts):
    return decide(cohort(rows, "failure") + cohort(baseline), Facts(shape="failure_rescue", **facts))


def finding(decision, code):
    (found,) = [each for each in decision.findings if each.code == code]
    return found


def reason(decision):
    return decision.verdict_state, decision.findings[0].code
