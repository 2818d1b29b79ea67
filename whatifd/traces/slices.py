"""The names of the groups that a case is in."""

from collections.abc import Iterable


def slice_names(tags: Iterable[str], tools: Iterable[str], key: str | None, value: object) -> tuple[str, ...]:
    """`value` is the case's under the metadata key `key`, if it has one."""
    names = [*(f"tag:{tag}" for tag in tags), *(f"tool:{tool}" for tool in tools)]
    return tuple(dict.fromkeys([*names, *([f"metadata.{key}:{value}"] if key and value is not None else [])]))
