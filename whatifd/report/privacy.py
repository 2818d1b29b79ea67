"""Cutting a full report down to what a privacy profile allows."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel

from whatifd.base.credentials import credentials, shown_command, shown_link, with_bare_urls
from whatifd.config.reporting import Profile
from whatifd.report.alignment import in_key_order
from whatifd.report.data import Evidence, ReportData, TraceResult
from whatifd.report.masking import mask, mask_keys
from whatifd.report.section import Section

EXCERPT_CHARS = 1000
EXCERPT_MESSAGES = 4

_T = TypeVar("_T")
_Report = TypeVar("_Report", bound=ReportData)
_Whole = TypeVar("_Whole", bound=ReportData | Section)
_PROFILES: tuple[Profile, ...] = get_args(Profile)
_ROWS = ("traces", "failures", "probe_traces", "probe_failures")
_SURROGATE = re.compile("[\ud800-\udfff]")


def apply_profile(report: _Report, profile: Profile) -> _Report:
    """A copy that holds no more than `profile` allows, and no credential under any profile."""
    if _PROFILES.index(profile) < _PROFILES.index(report.profile):
        report = _CUTS[profile](report)
        report = report.model_copy(update={"profile": profile, **_cut_sections(report, profile)})
    runtime = report.runtime
    named = {key: _rewrite(getattr(runtime, key), _shown_origin) for key in ("source", "runner")}
    return without_credentials(report.model_copy(update={"runtime": runtime.model_copy(update=named)}))


def _cut_sections(report: ReportData, profile: Profile) -> dict[str, Section]:
    return {name: section.cut(profile) for name, section in report.sections.items()}


def _shown_origin(text: str) -> str:
    if text.startswith("exec:"):
        return f"exec:{shown_command(text.removeprefix('exec:'))}"
    return mask_keys(with_bare_urls(text))


def _with_safe_links(record: _Whole) -> _Whole:
    if isinstance(record, Section):
        return record.cut("forensic")
    rows = {name: list(map(_with_safe_link, getattr(record, name))) for name in ("traces", "probe_traces")}
    return cast(_Whole, record.model_copy(update={**rows, **_cut_sections(record, "forensic")}))


def _with_safe_link(row: TraceResult) -> TraceResult:
    url = row.url and shown_link(row.url, row.trace_id)
    return row if url == row.url else row.model_copy(update={"url": url})


def without_credentials(record: _Whole) -> _Whole:
    """The report without its links' or this process's credentials, or text that UTF-8 cannot hold."""
    record, secrets = _with_safe_links(record), credentials()
    try:
        written = record.model_dump_json()
        if not any(json.dumps(secret, ensure_ascii=False)[1:-1] in written for secret in secrets):
            return record
    except ValueError:  # Half of an emoji, as left by a tracer that cuts text short.
        pass

    def clean(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "[credential]")
        return _SURROGATE.sub("\ufffd", text)

    return _rewrite(record, clean)


def _review(report: _Report) -> _Report:
    # Credentials go first, since an excerpt could cut one in half.
    report = _rename_slices(without_credentials(report), lambda value, number: mask(value)[:EXCERPT_CHARS])
    # The end of a traceback says what went wrong.
    return _with_content(report, _excerpts, lambda detail: mask(detail)[-EXCERPT_CHARS:], excerpt)


def _default(report: _Report) -> _Report:
    numbered = _rename_slices(report, lambda value, number: f"(value {number})")
    return _with_content(numbered, _nothing, _nothing, _nothing)


def _minimal(report: _Report) -> _Report:
    report = _default(report.model_copy(update={name: [] for name in _ROWS}))
    cohorts = [cohort.model_copy(update={"slices": []}) for cohort in report.cohort_results]
    return report.model_copy(update={"cohort_results": cohorts, "arms": [], "probes": []})


def _with_content(
    report: _Report,
    evidence: Callable[[Evidence], Evidence | None],
    detail: Callable[[str], str | None],
    edit: Callable[[str], str | None],
) -> _Report:
    """A copy with each kind of content passed through its function."""
    fields: dict[str, tuple[str, Callable[[Any], object]]] = {"probes": ("text", edit)}
    for prefix in ("", "probe_"):
        fields |= {f"{prefix}traces": ("evidence", evidence), f"{prefix}failures": ("detail", detail)}
    return report.model_copy(
        update={
            name: [
                row.model_copy(update={field: cut(content)}) if (content := getattr(row, field)) else row
                for row in getattr(report, name)
            ]
            for name, (field, cut) in fields.items()
        }
    )


def _nothing(content: object) -> None:
    return None


_CUTS = {"review": _review, "default": _default, "minimal": _minimal}


def _excerpts(evidence: Evidence) -> Evidence:
    latest = {name: getattr(evidence, name)[-EXCERPT_MESSAGES:] for name in ("history", "steps")}
    # Once a call is cut short, its keys cannot be put in order.
    recent = in_key_order(evidence).model_copy(update=latest)
    # A value's key may be all that marks it as a secret.
    metadata = {
        k: "[key]" if mask_keys(f"{k}=value") != f"{k}=value" else v for k, v in recent.metadata.items()
    }
    return _rewrite(recent.model_copy(update={"metadata": metadata}), excerpt)


@lru_cache(256)  # The arms of one case repeat each other.
def excerpt(text: str) -> str:
    """The start of a text, masked."""
    # Mask past the cut, so that no address is cut down to a part that the patterns miss.
    masked = mask(text[: 2 * EXCERPT_CHARS])
    return (
        masked if max(len(text), len(masked)) <= EXCERPT_CHARS else masked[:-100][:EXCERPT_CHARS] + " [...]"
    )


def _rename_slices(report: _Report, rename: Callable[[str, int], str]) -> _Report:
    """Replace the value in each `metadata.<key>:<value>`, wherever the report repeats the name."""
    slices = [s.name for cohort in report.cohort_results for s in cohort.slices]
    slices += [probe.seed for probe in report.probes if probe.kind == "slice"]
    slices += [name for row in report.all_traces for name in row.slices]
    names = dict.fromkeys(name for name in slices if name.startswith("metadata."))
    if not names:
        return report
    renamed = {}
    for number, name in enumerate(names, 1):
        key, _, value = name.partition(":")
        # A message may quote the name, which escapes it.
        renamed[name] = renamed[repr(name)[1:-1]] = f"{key}:{rename(value, number)}"
    pattern = re.compile("|".join(map(re.escape, sorted(renamed, key=len, reverse=True))))
    without_rows = report.model_copy(update={name: [] for name in _ROWS})
    rewritten = _rewrite(without_rows, lambda text: pattern.sub(lambda match: renamed[match[0]], text))
    rows = {name: getattr(report, name) for name in _ROWS}
    for kind in ("traces", "probe_traces"):
        rows[kind] = [
            row.model_copy(update={"slices": tuple(renamed.get(name, name) for name in row.slices)})
            for row in rows[kind]
        ]
    return rewritten.model_copy(update=rows)


def _rewrite(value: _T, change: Callable[[str], str]) -> _T:
    """A copy with `change` applied to every string in it."""
    changed: Any = value
    if isinstance(value, str):
        changed = change(value)
    elif isinstance(value, BaseModel):
        changed = value.model_copy(
            update={name: _rewrite(item, change) for name, item in vars(value).items()}
        )
    elif isinstance(value, dict):
        changed = {_rewrite(key, change): _rewrite(item, change) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        changed = type(value)(_rewrite(item, change) for item in value)
    return cast(_T, changed)
