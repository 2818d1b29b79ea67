"""One person's sitting: the pairs that they are asked about, and their answers so far."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import Literal

from whatifd.base.hashing import digest
from whatifd.errors import WhatifdError
from whatifd.report.data import ReportData
from whatifd.review.labelled import labels_of
from whatifd.review.pairs import OutputPair, pairs_of
from whatifd.review.store import Answer, Label, LabelFile, load_labels, save_labels
from whatifd.review.votes import votes_on

Choice = Literal["first", "second", "same", "skip"]
_HAND_PICKED = "traces_hand_picked"


class Sitting:
    """With `traces` or `worse` the person picks the pairs. Else they are the next of the random order."""

    def __init__(
        self,
        project: Path,
        report: ReportData,
        *,
        count: int,
        traces: Collection[str] = (),
        worse: bool = False,
    ) -> None:
        now, runtime = datetime.now(UTC), report.runtime
        self._project, self._may_undo = project, False
        self._steady = labels_of(report).steady
        self._file = LabelFile(
            sitting=f"{now:%Y%m%d-%H%M%S}-{token_hex(3)}",
            started_at=now,
            experiment=runtime.experiment,
            run_id=runtime.run_id,
            change=labels_of(report).change,
            parts=labels_of(report).parts,
            picked=bool(traces) or worse or _HAND_PICKED in (each.code for each in report.decision_findings),
            labels=[],
        )
        pairs = [pair for pair in pairs_of(report) if pair.differs]
        if not pairs:
            raise WhatifdError(f"Run {runtime.run_id} has nothing to label. {_why_no_pairs(report)}")
        self.queue = (_picked(pairs, traces, worse) if self._file.picked else self._unlabelled(pairs))[:count]

    @property
    def done(self) -> int:
        return len(self._file.labels)

    @property
    def current(self) -> OutputPair | None:
        return self.queue[self.done] if self.done < len(self.queue) else None

    def state(self) -> dict[str, object]:
        """All that the browser is told. It would be the same with the arms swapped, or with other scores."""
        pair = self.current
        shown = pair and {
            "key": pair.key,
            **pair.question.model_dump(include={"input", "history", "steps"}),
            "outputs": list(pair.outputs.values()),
        }
        return {"done": self.done, "total": len(self.queue), "may_undo": self._may_undo, "pair": shown}

    def asked(self, key: str) -> OutputPair:
        """The pair on the screen. A second tab, or a key pressed twice, must not answer for the next one."""
        if not (pair := self.current) or pair.key != key:
            raise WhatifdError(
                "That pair was already answered, perhaps in another tab. This is the next one."
            )
        return pair

    def answer(self, key: str, choice: Choice) -> None:
        pair = self.asked(key)
        preferred = dict(zip(("first", "second"), pair.outputs, strict=True)).get(choice)
        answer: Answer = "skipped" if choice == "skip" else "same"
        if preferred:
            answer = "better" if preferred == pair.candidate else "worse"
        label = Label(
            pair=key,
            candidate=pair.candidate,
            answer=answer,
            trace_id=pair.row.trace_id,
            cohort=pair.row.cohort,
            cluster=pair.cluster,
            is_steady=digest(pair.row.case) in self._steady,
        )
        self._save([*self._file.labels, label])
        self._may_undo = True

    def undo(self) -> None:
        """For a slip of the finger: only the last answer, so that no one relabels toward a result."""
        if not self._may_undo:
            raise WhatifdError("Only the last answer can be taken back.")
        self._save(self._file.labels[:-1])
        self._may_undo = False

    def _save(self, labels: list[Label]) -> None:
        file = self._file.model_copy(update={"labels": labels})
        save_labels(self._project, file)
        self._file = file

    def _unlabelled(self, pairs: Sequence[OutputPair]) -> list[OutputPair]:
        """A pair that was skipped or only picked is asked again, or the sample would not be random."""
        votes = votes_on(pairs, load_labels(self._project))
        return [pair for pair in pairs if pair.is_sampled and pair.key not in votes.sampled]


def _why_no_pairs(report: ReportData) -> str:
    if report.methodology.control.mode == "baseline":
        return (
            "Its control is an earlier run's scores, with no outputs. Use another control.mode for one run."
        )
    return "No scored case has different outputs in the two arms. whatifd view shows what it has."


def _picked(pairs: Sequence[OutputPair], traces: Collection[str], worse: bool) -> list[OutputPair]:
    if not (traces or worse):  # They were picked for the run.
        return list(pairs)
    if missing := sorted(set(traces) - {pair.row.trace_id for pair in pairs}):
        raise WhatifdError(
            f"The run has no two different outputs for the trace {missing[0]!r}. whatifd view lists its "
            "traces."
        )
    picked = [pair for pair in pairs if pair.row.trace_id in traces or (worse and pair.judged < 0)]
    if not picked:
        raise WhatifdError("The judge scored no pair of this run as worse. Leave out --worse.")
    return picked
