"""Whether a user's runner applied each key of `change`."""

from collections.abc import Iterator, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.supplied import overwritten_keys, reads_one_line
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Pair
from whatifd.verdict.records import Finding

NOT_EXERCISED = "change_not_exercised"


def key_findings(arms: Arms, results: Sequence[Pair], *, code_ran: bool) -> Iterator[Finding]:
    yield from _unused_keys(arms, results, code_ran=code_ran)
    if names := " and ".join(overwritten_keys(arms, results)):
        yield Finding(
            code="edit_overwritten",
            severity="blocks_ship",
            message=f"The branch changes the agent's own {names}, which the config then set in its place, "
            "so that edit was not tested.",
            fix=f"Take {names} out of change and control, so that each commit sends its own.",
        )
    if reads_one_line(arms, results):
        yield Finding(
            code="message_cut_short",
            severity="blocks_ship",
            message="The command sent its model only the first line of each message that has several.",
            fix="Have it read stdin to its end, as one message.",
        )


def _unused_keys(arms: Arms, results: Sequence[Pair], *, code_ran: bool) -> Iterator[Finding]:
    keys, replays = arms.edits.keys, replays_of(results, "candidate")
    if not arms.config.target.runs_users_code or any(r.keys_read is None for r in replays if not r.fault):
        return  # An `exec:` runner's keys are known once the canaries have been tried.
    if arms.edits.tools is not None:
        keys = [*keys, "tools"]
    read = {key for replay in replays for key in replay.keys_read or ()}
    edits = [f"prompt_edits[{n}]" for n in range(len(arms.edits.prompt_edits))]
    keys = [*keys, *edits] if read.intersection(edits) else keys  # The relay applies them one by one.
    if not (unused := [key for key in keys if key not in read]):
        return
    if any(replay.requests for replay in replays):
        cause = "made no difference to the agent's requests or answers"
        fix = (
            "Have the agent send it to its model, or take it out of change. If the agent has it already, "
            "give the old value under control."
        )
    else:
        cause = "made no difference that we could see, and no model call came through the relay"
        fix = (
            "Have the runner pass it to the agent, or take it out of change. We see a model's requests "
            "where its client takes its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        )
    tested_nothing = unused == keys and not (arms.choice.mode == "ref" and code_ran)
    yield Finding(
        code=NOT_EXERCISED,
        severity="blocks_all" if tested_nothing else "blocks_ship",
        message=f"The new {' and '.join(unused)} {cause}, so that part of the change was not tested.",
        fix=fix,
    )
