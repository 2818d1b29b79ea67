"""From a file or a mapping to a `Config`, with every error at once."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from whatifd.base.credentials import shown_command, with_bare_urls
from whatifd.config.conflicts import conflicts
from whatifd.config.documents import Document, Key, parse_document, read_text
from whatifd.config.fields import search_folders
from whatifd.config.root import Config
from whatifd.errors import ConfigError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config


def load_config(source: ConfigSource, *, settings: Sequence[str] = ()) -> Config:
    """Validate a config file or mapping, with `key.path=value` settings laid over it."""
    if isinstance(source, Config):
        return source
    path, name = None, "config"
    if isinstance(source, Mapping):
        document = Document(dict(source))
    else:
        path, name = Path(source).absolute(), str(source)
        if not path.exists():
            raise ConfigError(f"There is no config at {name}. Name one with --config, or run whatifd init.")
        document = parse_document(read_text(Path(source)), name=name)
    if not isinstance(document.data, dict):
        raise ConfigError(f"{name}:1: a config is a mapping of sections, such as source:. Run whatifd init.")
    # A section that holds only comments is null in YAML.
    raw = {k: v for k, v in document.data.items() if v is not None or k not in Config.model_fields}
    overridden = [_apply(raw, setting) for setting in settings]

    problems = [(key, f"also set on line {first}. Keep one.") for key, _, first in document.duplicates]
    problems += [*conflicts(raw), *_candidates_conflicts(raw)]
    extra = raw.get("search_path") or []
    folders = search_folders(
        path.parent if path else Path.cwd(), map(str, extra if isinstance(extra, list) else [extra])
    )
    try:
        config = Config.model_validate(raw, context={"folders": folders})
    except ValidationError as error:
        problems += [(e["loc"], _explain(e)) for e in error.errors(include_url=False)]
    if problems:

        def place(key: Key) -> str:
            if any(
                key[: len(k)] == k or (key not in document.lines and k[: len(key)] == key) for k in overridden
            ):
                return "--set"
            return f"{name}:{document.line_of(key)}" if path else name

        problems.sort(key=lambda problem: document.line_of(problem[0]))
        lines = (f"{place(key)}: {_dotted(key)}: {text}" for key, text in problems)
        raise ConfigError(with_bare_urls("\n".join(lines)))
    config = _with_agents_python(config)
    config._path = path
    return config


def with_settings(config: Config, sections: Mapping[str, Any]) -> Config:
    """The config with these in place of its own sections. Raises `ConfigError` if they are not valid."""
    given = {"source": config.source, **sections}
    try:
        checked = Config.model_validate(given, context={"folders": config.folders})
    except ValidationError as error:
        lines = (f"{_dotted(e['loc'])}: {_explain(e)}" for e in error.errors(include_url=False))
        raise ConfigError(with_bare_urls("\n".join(lines))) from None
    config = config.model_copy(update={name: getattr(checked, name) for name in sections})
    raw = config.model_dump(include={"target": {"runner"}, "candidates": True})
    if problems := [f"{_dotted(key)}: {text}" for key, text in _candidates_conflicts(raw)]:
        raise ConfigError("\n".join(problems))
    return config


def _candidates_conflicts(raw: dict[str, Any]) -> Iterator[tuple[Key, str]]:
    candidates = raw.get("candidates")
    for name, change in candidates.items() if isinstance(candidates, dict) else ():
        for key, text in conflicts({**raw, "change": change}):
            if key[0] == "change":
                yield ("candidates", name, *key[1:]), text


def _with_agents_python(config: Config) -> Config:
    """CI names the agent's interpreter in a variable, so that one config serves there and on a laptop."""
    python = os.environ.get("WHATIFD_AGENT_PYTHON")
    if not python or config.target.kind != "python" or config.target.python:
        return config
    return config.model_copy(update={"target": config.target.model_copy(update={"python": python})})


def _apply(raw: dict[str, Any], setting: str) -> Key:
    dotted, equals, text = setting.partition("=")
    if not equals:
        raise ConfigError(
            f"--set {dotted.partition(':')[0]}: write key=value, such as --set selection.seed=1."
        )
    *parents, last = key = tuple(dotted.strip().split("."))
    for parent in parents:
        inner = raw.get(parent) or {}
        if not isinstance(inner, dict):
            raise ConfigError(f"--set {dotted}: {parent} has no keys of its own. Set {parent} as a whole.")
        raw[parent] = dict(inner)
        raw = raw[parent]
    # Prose stays as typed, though YAML would read its ': ' and '#'.
    is_prose = " " in text.strip() and text.lstrip()[0] not in "[{\"'"
    raw[last] = text if is_prose else parse_document(text, name=f"--set {dotted}").data
    return key


def _dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")


def _explain(error: ErrorDetails) -> str:
    value, context = error["input"], error.get("ctx", {})
    if isinstance(value, str) and (error["loc"][-1:] == ("runner",) or value.startswith("exec:")):
        kind = "exec:" if value.startswith("exec:") else ""
        if re.search(r"[\s=]", value):
            value = kind + shown_command(value.removeprefix(kind))
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key. {_suggest_key(error['loc'])}"
        case "missing":
            return "this key is required. Add it."
        case "value_error":
            return str(context["error"]).replace(repr(error["input"]), repr(value))
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            nearest = get_close_matches(str(value).lower(), choices, n=1)
            guess = f" Did you mean {nearest[0]}?" if nearest else ""
            return f"{_shown(value)} is not one of {', '.join(choices)}.{guess}"
        case "model_type" | "dict_type":
            return f"needs keys of its own, not {_shown(value)}. Put them on indented lines below it."
        case "string_type" if value is not None:
            return f"should be text, not {_shown(value)}. Put it in quotes."
        case "float_parsing" if "," in value or "%" in value:
            return f"{_shown(value)} is not a number. Write it with a decimal point, such as 0.05."
    weaker = " The trust floor can only be made stricter." if error["loc"][:1] == ("trust_floor",) else ""
    return f"{error['msg'].removeprefix('Input ').partition(', unable')[0]}, not {_shown(value)}.{weaker}"


def _shown(value: object) -> str:
    return {dict: "a mapping", list: "a list", type(None): "an empty value"}.get(
        type(value), f"{value!r:.60}"
    )


def _suggest_key(key: Key) -> str:
    typed = str(key[-1]).lower()
    known = list(config_keys())
    parent = tuple("*" if isinstance(part, int) else part for part in key[:-1])
    siblings = [
        k[-1]
        for k in known
        if len(k) == len(key) and all(ours in ("*", theirs) for ours, theirs in zip(k, parent, strict=False))
    ]
    nearest = get_close_matches(typed, siblings, n=1)
    elsewhere = [".".join(k) for k in known if k[-1] == typed and typed not in nearest]
    if guesses := elsewhere[:2] + nearest:
        return f"Did you mean {' or '.join(guesses)}?"
    return f"The keys here are {', '.join(siblings)}."


def config_keys(annotation: Any = Config, key: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Every key's path, with `*` for a list's items or a mapping's own names."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, info in annotation.model_fields.items():
            yield (*key, name)
            yield from config_keys(info.annotation, (*key, name))
    for inner in get_args(annotation):
        is_collection = get_origin(annotation) in (list, dict)
        yield from config_keys(inner, (*key, "*") if is_collection else key)
