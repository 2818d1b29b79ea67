"""What each probe starts from, and how many traces screen it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from whatifd.experiment.probes.prompt_diff import PromptEdit, prompt_edits
from whatifd.replay.variant import ToolDefinitions
from whatifd.verdict.probe_results import Kind

QUOTA = 4
MOST_EDITS = 24
_MOST_AT_FULL_QUOTA = 6
_MOST_SLICES, _MOST_RARE_SLICES, _RARE = 80, 12, 0.01
_MOST_PER_SLICE, _FOR_ALL_SLICES = 3, 12
_LEAST_PER_LEAD, _FOR_ALL_LEADS = 2, 6
_LEAST_SCREENED = 12
_RANDOM_TRACES, _LEAST_SWEPT = 100, 20


@dataclass(frozen=True)
class Seed:
    """`label` holds no trace content.

    Its traces are those like `texts`, or else those in `slice`, or else any.

    One with a `quota` of 0 is left out.
    """

    kind: Kind
    label: str
    texts: tuple[str, ...] = ()
    slice: str | None = None
    quota: int = QUOTA


@dataclass(frozen=True)
class Plan:
    """The seeds that a change gives. `is_blind` marks a change with a part that has no words, as a model."""

    seeds: Sequence[Seed]
    is_blind: bool = False

    @classmethod
    def capped(cls, seeds: Iterable[Seed], *, is_blind: bool = False) -> "Plan":
        """Each seed once. Past the cap, edits are kept evenly through the change, and the sweep widens."""
        distinct = {(seed.texts, seed.slice): seed for seed in reversed(list(seeds))}
        every = list(distinct.values())[::-1]
        edits = [seed for seed in every if seed.kind == "edit"]
        kept = {edits[n * len(edits) // MOST_EDITS] for n in range(MOST_EDITS)} if edits else set()
        quota = QUOTA if len(edits) <= _MOST_AT_FULL_QUOTA else QUOTA - 1
        every = [replace(s, quota=quota if s in kept else 0) if s.kind == "edit" else s for s in every]
        return cls(every, is_blind or not every or len(edits) > MOST_EDITS)

    def sweep(self, *, sampled: int, screened: int) -> Seed:
        """More traces at random: many for a blind change, and else what the other probes leave over."""
        count = max(_RANDOM_TRACES - sampled, _LEAST_SWEPT) if self.is_blind else _LEAST_SCREENED - screened
        return Seed("sweep", "more traces at random", quota=max(count, 0))

    def similar(self, trace_id: str, text: str, *, leads: int) -> Seed:
        """The turns like one of that many `leads`, which are turns that keep failing.

        Many leads are mostly scattered falls, so each gets fewer turns. A blind change has no other clue.
        """
        quota = QUOTA if self.is_blind else min(QUOTA, max(_FOR_ALL_LEADS // leads, _LEAST_PER_LEAD))
        return Seed("similar", trace_id, (text,), quota=quota)


def prompt_seeds(prompts: Iterable[tuple[str, str]], name: str = "prompt") -> list[Seed]:
    """`prompts` has the old and the new text of each case.

    Edits at one place that differ from case to case, such as a customer's name, give one seed.
    """
    cases = Counter[PromptEdit]()
    for (old, new), count in Counter(prompts).items():
        cases.update(dict.fromkeys(prompt_edits(old, new) if old != new else (), count))
    shared = [edit for edit, count in cases.items() if count > 1]
    own = {edit.place: edit for edit, count in cases.items() if count == 1}
    return [
        Seed("edit", f"{name} {edit.place}", _texts(edit.text, edit.context, edit.own_words))
        for edit in (*shared, *own.values())
    ]


def tool_seeds(old: ToolDefinitions, new: ToolDefinitions) -> Iterator[Seed]:
    """For each tool that differs, the requests like its words, and the turns that call it."""
    before, after = (tools_by_name(tools) for tools in (old, new))
    for name in before | after:
        if before.get(name) != after.get(name):
            was, now = (dict.fromkeys(_words(tools.get(name))) for tools in (before, after))
            changed = " ".join(text for text in was | now if (text in was) != (text in now))
            summary = f"{name} {(after.get(name) or before[name]).get('description') or ''}"
            yield Seed("edit", f"the definition of {name}", _texts(changed, summary))
            if name in before:
                yield changed_tool_seed(name)


def changed_tool_seed(name: str) -> Seed:
    return Seed("changed_tool", f"tool:{name}", slice=f"tool:{name}")


def tools_by_name(tools: ToolDefinitions) -> dict[str, dict[str, Any]]:
    return {tool["function"]["name"]: tool["function"] for tool in tools if "function" in tool}


def slice_seeds(
    sizes: Mapping[str, int], total: int, sampled: Mapping[str, int], skip: Collection[str]
) -> list[Seed]:
    """Every slice, the largest first.

    The more of them the sample barely holds, the fewer traces each gets.
    """
    names = sorted((sizes.keys() | sampled.keys()) - set(skip), key=lambda name: (-sizes.get(name, 0), name))
    thin = sum(sampled.get(name, 0) < min(_MOST_PER_SLICE, sizes.get(name, 0)) for name in names)
    quota = max(1, min(_MOST_PER_SLICE, _FOR_ALL_SLICES // max(thin, 1)))
    absent = [name for name in names if name not in sampled]
    common = sum(sizes[name] >= _RARE * total for name in absent)
    left_out = set(absent[min(common + _MOST_RARE_SLICES, _MOST_SLICES) :])
    return [Seed("slice", name, slice=name, quota=0 if name in left_out else quota) for name in names]


def _texts(*texts: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, texts))))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (key, *_words(item))
    elif isinstance(value, list):
        yield from (text for item in value for text in _words(item))
    elif value is not None:
        yield str(value)
