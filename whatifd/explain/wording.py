"""An explanation in sentences, for every format. Backticks mark code."""

import shlex
from collections.abc import Iterator

from whatifd.changes.render import what
from whatifd.explain.records import ExplainedEdit, Explanation, Group, Offer
from whatifd.report.text import count
from whatifd.report.wording import VERDICTS, dollars


def notable(explanation: Explanation) -> list[ExplainedEdit]:
    """The culprits, then the suspects, then any other edit of which there is something to say."""
    edits = [e for e in explanation.edits if e.role == "culprit" or e.note or e.helps]
    return sorted(edits, key=lambda edit: (edit.role != "culprit", edit.proof is None))


def label(edit: ExplainedEdit) -> str:
    return "Helps" if edit.helps and edit.role != "culprit" and not edit.note else edit.role.capitalize()


def about(edit: ExplainedEdit, explanation: Explanation) -> str:
    """All but its place and its text."""
    commit = f", in commit {edit.commit[:12]}" if edit.commit else ""
    others = " and ".join(f"`{explanation.edits[n].place}`" for n in edit.together_with)
    proof = edit.proof
    sentences = [
        f"({what(edit)}{commit})",
        others and f"It harms only together with {others}.",
        edit.note,
        proof
        and f"In {proof.only_with} of {proof.pairs} fresh pairs of replays, only the one with it was worse.",
        edit.helps and ("It also fixes failures." if edit.proof else "It fixes failures."),
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str) and sentence)


def others(explanation: Explanation) -> str:
    """The roles of the edits that are not notable."""
    shown = notable(explanation)
    roles = [edit.role for edit in explanation.edits if edit not in shown]
    noun = "other edit" if shown else "edit"
    return "; ".join(f"{count(roles.count(role), noun)} {role}" for role in dict.fromkeys(roles))


def examples(group: Group) -> str:
    return "such as " + ", ".join(dict.fromkeys(f"`{example.trace_id}`" for example in group.examples))


def verdict(offer: Offer) -> str:
    return f"{VERDICTS[offer.verdict_state]}, on {count(offer.traces, 'trace')} replayed afresh"


def lacks(offer: Offer) -> str:
    return "Without that edit" if len(offer.without) == 1 else f"Without those {len(offer.without)} edits"


def steps(offer: Offer) -> Iterator[str]:
    """How to apply it. A patch covers a prompt or tools file that is in the repository."""
    if offer.patch_file:
        yield f"Patch: `git apply {shlex.quote(offer.patch_file)}`"
    if offer.prompt_file:
        yield f"Prompt: `{offer.prompt_file}`"
    if offer.tools_file:
        yield f"Tools: `{offer.tools_file}`"
    if offer.unset:
        yield f"Undo, and take out of the config: {', '.join(f'`{key}`' for key in offer.unset)}"
    yield f"Its evidence: `whatifd view {shlex.quote(offer.report_file)}`"


def notes(explanation: Explanation) -> Iterator[str]:
    if blocked := len(explanation.blocked_offers):
        yield f"The search went on after {count(blocked, 'earlier offer')} did not pass."
    yield from explanation.notes


def cost(explanation: Explanation) -> str:
    spend, text = explanation.spend, f"{count(explanation.search_replays, 'replay')} to search"
    if explanation.verdict_replays:
        text += f", {explanation.verdict_replays:,} to judge"
    if spend and spend.model_calls:
        price = "cost unknown" if spend.cost_usd is None else dollars(spend.cost_usd)
        text += f"; {count(spend.model_calls, 'model call')}, {price}"
    return f"{text}."
