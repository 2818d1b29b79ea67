"""The edits to the system prompt. Each trace may have recorded a prompt of its own."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from whatifd.changes.prose import gap_of, mixed_prose, prose_spans
from whatifd.changes.records import Edit
from whatifd.changes.spans import Span, edits_of, shortened
from whatifd.replay.case import Case
from whatifd.replay.variant import Edits, Variant

_WHOLE, _VARYING = "whole", "varying"
_MOST_PROMPTS = 8


class PromptChange:
    """`file` holds the new prompt, if a file does."""

    def __init__(self, variant: Variant, cases: Sequence[Case], file: str | None) -> None:
        self._variant, self._file, self._new = variant, file, variant.edits.system_prompt
        self._name = file or f"change.{variant.edits.prompt_key}"
        self._spans: dict[str, list[Span]] = {}
        self.edits = self._replacements() if self._new is None else self._differences(cases)

    @property
    def is_whole(self) -> bool:
        """Whether it is one edit only because the old prompt is not known."""
        return _WHOLE in self.edits

    def without(self, edits: Edits, dropped: Collection[str], case: Case) -> Edits:
        if not dropped:
            return edits
        if self._new is None:
            kept = [edit for n, edit in enumerate(edits.prompt_edits) if str(n) not in dropped]
            return replace(edits, prompt_edits=kept)
        if len(dropped) == len(self.edits):
            return replace(edits, system_prompt=None, is_template=False)
        spans = self._spans_from(self._variant.original.prompt(case) or "")
        own = {span.key for span in spans if span.key and span.key not in self.edits}
        gone = {*dropped, *(own if _VARYING in dropped else ())}
        return replace(edits, system_prompt=mixed_prose(spans, gone, ending=gap_of(self._new)))

    def _replacements(self) -> dict[str, Edit]:
        return {
            str(n): Edit(
                kind="prompt",
                action="changed" if edit.replace else "removed",
                place=f"change.prompt_edits[{n}]",
                text=shortened(edit.replace or edit.find),
                old_text=shortened(edit.find) if edit.replace else None,
            )
            for n, edit in enumerate(self._variant.edits.prompt_edits)
        }

    def _differences(self, cases: Sequence[Case]) -> dict[str, Edit]:
        """The edits that most traces share. All the others, such as a customer's lost details, are one."""
        prompts = Counter(filter(None, map(self._variant.original.prompt, cases))).most_common(_MOST_PROMPTS)
        whole = Edit(kind="prompt", action="changed", place=self._name, file=self._file)
        if not prompts:
            return {_WHOLE: whole.model_copy(update={"text": shortened(self._new or "")})}
        edits, traces = dict[str, Edit](), Counter[str]()
        for old, count in prompts:
            own = edits_of(self._spans_from(old), "prompt", self._name, is_file=bool(self._file))
            edits |= {key: edit for key, edit in own.items() if key not in edits}
            traces.update(dict.fromkeys(own, count))
        total = sum(count for _, count in prompts)
        shared = {key: edit for key, edit in edits.items() if 2 * traces[key] > total}
        if len(shared) < len(edits):
            shared[_VARYING] = whole.model_copy(update={"place": f"{self._name}, where the traces differ"})
        is_only_spacing = not shared and prompts[0][0].strip() != (self._new or "").strip()
        return {"spacing": whole} if is_only_spacing else shared

    def _spans_from(self, old: str) -> list[Span]:
        if old not in self._spans:
            self._spans[old] = prose_spans(old, self._new or "")
        return self._spans[old]
