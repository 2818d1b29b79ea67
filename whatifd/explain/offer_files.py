"""The change without its culprits, as files in `.whatifd/offers/`."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

from whatifd import git
from whatifd.base.home import write_whole
from whatifd.changes.split import SplitChange
from whatifd.errors import WhatifdError
from whatifd.experiment.arms import Arms
from whatifd.explain.search.readings import Subset
from whatifd.explain.subsets import Reverts, tools_text
from whatifd.git.files import place_file
from whatifd.replay.case import Case
from whatifd.replay.variant import Edits, Variant


class OfferFiles(TypedDict, total=False):
    """The fields of an `Offer` that say how to apply it."""

    prompt_file: str
    tools_file: str
    patch_file: str
    unset: list[str]


def is_one_change(by_case: Sequence[Edits]) -> bool:
    """Not where it would have to restore text or tools that differ from trace to trace."""
    first, *others = by_case
    words = (first.system_prompt or "").split()
    return all((each.system_prompt or "").split() == words and each.tools == first.tools for each in others)


def write_offer(
    stem: Path,
    arms: Arms,
    split: SplitChange,
    offer: Variant,
    *,
    dropped: Subset,
    reverts: Reverts,
    cases: Sequence[Case],
) -> OfferFiles:
    """Each file's name starts with `stem`. `cases` are those that the offer was judged on.

    A file that loses all its edits is written as it was. Only unsetting its key would leave the harm in it.
    """
    change, edits = arms.config.change, offer.edits
    unset = [split.edits[n].place for n in sorted(dropped) if split.edits[n].kind in ("model", "setting")]
    files = OfferFiles(unset=unset)
    if edits.prompt_edits != arms.edits.prompt_edits:
        unset += [split.edits[n].place for n in sorted(dropped) if split.edits[n].kind == "prompt"]
    elif split.keys(split.prompt, dropped):
        file, prompt = change.system_prompt_file, edits.system_prompt
        if prompt is None and file:
            prompt = _shared(map(offer.original.prompt, cases))
        if prompt is None:
            unset.append(f"change.{edits.prompt_key}")
        else:
            files["prompt_file"] = _written(stem, f"prompt{file.suffix if file else '.md'}", prompt)
    if split.keys(split.tools, dropped):
        texts = (tools_text(offer, case) if offer.tools(case) else None for case in cases)
        if edits.tools is None and not _shared(texts):
            unset.append("change.tools_file")
        else:
            files["tools_file"] = _written(stem, "tools.json", tools_text(offer, cases[0]))
    if reverts:
        assert split.root and offer.code.checkout and arms.choice.ref
        path = stem.with_name(f"{stem.name}.patch")
        try:
            path.write_bytes(_patch(split.root, arms.choice.ref, reverts))
        except OSError as error:
            raise WhatifdError(f"Cannot write {path}: {error.strerror}. Free some space.") from None
        files["patch_file"] = shown(path)
    return files


def shown(path: Path) -> str:
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def _shared(texts: Iterable[str | None]) -> str | None:
    """The text, if they are all the same."""
    first, *others = set(texts)
    return None if others else first


def _written(stem: Path, name: str, text: str) -> str:
    write_whole(path := stem.with_name(f"{stem.name}-{name}"), text)
    return shown(path)


def _patch(root: Path, base: str, reverts: Reverts) -> bytes:
    """From the working tree. The offer's own copy will not do, since tools may have been wrapped there."""
    with tempfile.TemporaryDirectory(prefix="whatifd-patch-") as scratch, git.checkout(root, base) as old:
        today, offered = Path(scratch, "a"), Path(scratch, "b")
        today.mkdir()
        offered.mkdir()
        for path, text in reverts.items():
            name = path.relative_to(root)
            place_file(path, today / name)
            place_file(old / name if text is None else path, offered / name, text)
        return git.patch_between(Path(scratch))
