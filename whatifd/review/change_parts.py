"""Hashes of what a change is made of, as the label files keep them."""

from whatifd.base.hashing import digest
from whatifd.experiment.change_parts import agent_of, parts_of
from whatifd.experiment.features import Ending
from whatifd.review.change_names import used_files


def change_parts(ending: Ending) -> list[str]:
    """Each place that it edits is a part too, since the same harm can be put in other words.

    Where no place can be named, as outside git, the experiment's whole agent is one.
    """
    arms, edits = ending.arms, ending.arms.choice.edits
    files = used_files(ending, edits) if edits and arms.config.target.runs_users_code else []
    cases = [pair.case for pair in ending.pairs]
    parts = parts_of(arms, cases, files)
    places = {place for place, *_ in parts} or {"agent"}
    owners = filter(None, (ending.runtime.experiment, agent_of(arms, cases)))
    parts += [(place, owner) for owner in owners for place in places]
    return sorted({digest(part)[:16] for part in parts})
