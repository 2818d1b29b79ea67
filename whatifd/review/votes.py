"""Which stored labels are about a run, and what each says of its candidate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from whatifd.review.pairs import OutputPair
from whatifd.review.store import LabelFile

_VALUES = {"better": 1, "same": 0, "worse": -1}


@dataclass(frozen=True, kw_only=True)
class Vote:
    """A label from the random sample. `value` is 1 where the candidate is better, and -1 where worse."""

    value: int
    cohort: str
    cluster: str
    sitting: str
    experiment: str = ""
    trace_id: str = ""
    is_steady: bool = False


@dataclass
class Votes:
    """What the labels say of one run.

    Attributes:
        sampled: By pair, the first label from a random sample. It was given before its result was seen.
        skipped: The pairs of a random sample that got no answer.
        picked: By pair, the value of the last label on a pair that a person chose.
        files: The sittings that `sampled` comes from.
    """

    sampled: dict[str, Vote] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    picked: dict[str, int] = field(default_factory=dict)
    files: list[LabelFile] = field(default_factory=list)


def votes_on(pairs: Sequence[OutputPair], files: Sequence[LabelFile], change: Collection[str] = ()) -> Votes:
    """The labels on these exact outputs, and the random ones on other outputs of the same change.

    Without the second kind, a run with fresh model calls would be free of the harm that people saw.
    """
    own, clusters = {pair.key: pair for pair in pairs}, {pair.row.trace_id: pair.cluster for pair in pairs}
    votes = Votes()
    for file in files:
        is_same_change = not set(file.change).isdisjoint(change)
        before = len(votes.sampled)
        for label in file.labels:
            pair = own.get(label.pair)
            if not (pair or (is_same_change and not file.picked)):
                continue
            if label.answer == "skipped":
                if not file.picked:
                    votes.skipped.add(label.pair)
                continue
            is_swapped = pair is not None and pair.candidate != label.candidate
            value = -_VALUES[label.answer] if is_swapped else _VALUES[label.answer]
            if file.picked:
                votes.picked[label.pair] = value
            elif label.pair not in votes.sampled:
                votes.sampled[label.pair] = Vote(
                    value=value,
                    cohort=pair.row.cohort if pair and pair.is_sampled else label.cohort,
                    cluster=clusters.get(label.trace_id, label.cluster),
                    sitting=file.sitting,
                    experiment=file.experiment,
                    trace_id=label.trace_id,
                    is_steady=label.is_steady,
                )
        if len(votes.sampled) > before:
            votes.files.append(file)
    votes.skipped -= votes.sampled.keys()
    return votes
