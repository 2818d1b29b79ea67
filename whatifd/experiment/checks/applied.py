"""Whether a user's runner applied each key of `change`."""

from collections.abc import Iterator, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.canary import outputs_are_identical
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Pair
from whatifd.verdict.records import Finding

NOT_EXERCISED = "change_not_exercised"


def key_findings(arms: Arms, results: Sequence[Pair], *, code_ran: bool) -> Iterator[Finding]:
    keys, replays = arms.edits.keys, replays_of(results, "candidate")
    is_seen = all(replay.keys_read is not None for replay in replays if not replay.fault)
    read = {key for replay in replays for key in replay.keys_read or ()}
    if is_seen and (unread := [key for key in keys if key not in read]):
        tested_nothing = unread == keys and not (arms.choice.mode == "ref" and code_ran)
        cause = f"never read {', '.join(f'config.{key}' for key in unread)}"
        fix = "Have the runner pass it to the agent, or take it out of change."
        if arms.config.target.kind == "exec":
            cause = f"showed no sign of using {', '.join(f'replay_config.{key}' for key in unread)}"
            fix += " If the runner does apply it, list it under keys_read in each replay_response."
        message = f"The runner {cause}, so that part of the change was not tested."
        yield Finding(
            code=NOT_EXERCISED,
            severity="blocks_all" if tested_nothing else "blocks_ship",
            message=message,
            fix=fix,
        )
        return
    if not is_seen and arms.config.target.kind == "exec" and keys and outputs_are_identical(results):
        yield Finding(
            code="outputs_identical",
            severity="degrades_trust",
            message="Both arms gave the same output for every trace, and we cannot see what an exec "
            "runner reads.",
            fix="Check that the runner applies replay_config.",
        )
