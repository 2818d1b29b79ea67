"""What `change` was at the base commit. With the builtin runner, that is where a merged fix lives."""

from whatifd import git
from whatifd.config.documents import parse_document
from whatifd.config.target import ChangeConfig
from whatifd.errors import ConfigError
from whatifd.experiment.arms import Arms
from whatifd.experiment.change import candidate_of
from whatifd.replay.variant import Variant

BASE_REPEATS = (3, 16)
"""How often a failing case is replayed under it. The first few rule most cases out."""


def base_candidate(arms: Arms) -> Variant | None:
    """The candidate of the base commit's config, unless it has none, or has that of either arm."""
    config, candidate = arms.config, arms.candidate.variant
    base, root = arms.choice.edits and arms.choice.edits.base, git.repo_root(config.folder)
    if not (base and root and config.path and (text := git.read_at(config.folder, base, config.path))):
        return None
    with git.checkout(config.folder, base) as copy:
        here = root.resolve()
        folders = [
            copy / f.resolve().relative_to(here) for f in config.folders if f.resolve().is_relative_to(here)
        ]
        try:
            written = parse_document(text.decode("utf-8-sig"), name=config.path.name).data["change"]
            change = ChangeConfig.model_validate(written, context={"folders": [*folders, *config.folders]})
            edits = candidate_of(config.model_copy(update={"change": change})).edits
        except (ConfigError, KeyError, TypeError, ValueError):  # It has none that could have shipped.
            return None
    if edits in (candidate.edits, arms.control.variant.edits):
        return None
    return Variant("base change", edits=edits, original=candidate.original)
