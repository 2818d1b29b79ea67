"""Hashes by which a later run knows a labelled change, however it is spelt and wherever it runs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from whatifd.base.hashing import digest
from whatifd.experiment.checks.effects import observe
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.standings import Project
from whatifd.experiment.features import Ending
from whatifd.replay.case import Case
from whatifd.replay.cases import system_texts
from whatifd.replay.variant import Variant


def change_names(ending: Ending) -> list[str]:
    """Two runs test one change if they share a name. Each joins a name of the code to one of the settings."""
    arms, experiment = ending.arms, ending.runtime.experiment
    variants = arms.control.variant, arms.candidate.variant
    # What is given may differ with the traces drawn. What is written differs between fork and compare.
    given = {digest([_given(each, pair.case, experiment) for each in variants]) for pair in ending.pairs}
    prompt = " ".join((arms.edits.system_prompt or "").split())
    written = replace(arms.edits, system_prompt=prompt, prompt_key="")
    settings = sorted(given), (experiment, written)
    return [digest(code, each) for code in _code_names(ending) for each in settings]


def used_files(ending: Ending, edits: CodeEdits) -> list[Path]:
    """The edited files that the replays may have run."""
    project = Project(edits, observe(ending.arms, ending.pairs))
    return [
        path
        for path in edits.files
        if any(edit.standing not in ("untested", "inert") for edit in project.standings(path))
    ]


def _given(variant: Variant, case: Case, experiment: str) -> object:
    """Where the traces record no prompt, only the experiment's name tells one agent from another."""
    settings, original = variant.settings(case), variant.original
    prompt = original.prompt(case) if settings.system_prompt is None else settings.system_prompt
    later = [variant.edits.edited(text)[0] for text in system_texts(case)[1:]]
    model = settings.model or case.trace.model or original.spare_model or ""
    return (
        experiment if prompt is None else " ".join([prompt, *later]).split(),
        model.rpartition("/")[2],
        {**case.trace.model_parameters, **settings.overrides},
        variant.tools(case),
        variant.provider_tools(case),
    )


def _code_names(ending: Ending) -> Iterator[object]:
    """The code as a whole, and its edits alone: CI lacks stray files, and merges into a later base."""
    yield ending.change
    arms, target = ending.arms, ending.arms.config.target
    if not (target.runs_users_code and (edits := arms.choice.edits)):
        return
    used = {
        edits.name(path): [(h.old.split(), h.new.split()) for h in edits.hunks_of(path)]
        or edits.version(path)
        for path in used_files(ending, edits)
    }
    if used or any(arms.differ(pair.case) for pair in ending.pairs):
        yield target.runner, used, edits.packages
