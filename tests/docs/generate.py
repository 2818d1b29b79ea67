"""Writes the reference pages and the JSON Schemas from the code: `nox -s docs`."""

import json
import re
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import click
from click.testing import CliRunner
from pydantic import BaseModel
from pydantic_core import PydanticUndefined

from tests.conftest import ROOT
from whatifd.cli import cli
from whatifd.cli.schema import KINDS
from whatifd.config import Config

CONFIG_INTRO = """\
# Config reference

A config is one YAML file, `whatifd.config.yaml` unless `--config` names another. Only `source` is required.
Unknown keys, duplicate keys and keys with no effect are errors, all reported at once with their lines.

- Paths and `python:` modules resolve from the config's folder, the working directory, then `search_path`.
- `whatifd fork --set key.path=value` overrides a key. The value is YAML, except that prose is taken as typed.
- For completion in an editor, save `whatifd schema` to a file, and start the config with
  `# yaml-language-server: $schema=<that file>`. A copy is in [schemas/config.json](schemas/config.json).
- The file is UTF-8, of at most 64 MB, 100 levels and 2,000,000 values with its aliases expanded.

`nox -s docs` writes this page from the code.
"""
CLI_INTRO = "# Command reference\n\n`nox -s docs` writes this page from each command's `--help`.\n"


def _models_in(annotation, suffix=""):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, suffix
    for inner in get_args(annotation):
        yield from _models_in(inner, {list: "[]", dict: ".<name>"}.get(get_origin(annotation), suffix))


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    parts = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()
    return [choice for part in parts if part is not NoneType for choice in _choices(part)]


def _default(field):
    value = field.get_default(call_default_factory=True)
    if value is PydanticUndefined:
        return "required"
    if value in (None, [], {}):
        return ""
    value = round(value, 3) if isinstance(value, float) else value
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _sections(model, key=""):
    rows, below = [], []
    for name, field in model.model_fields.items():
        if name == "candidates":
            rows.append(f"| `{name}` |  | For `compare`: names, each with the keys of [`change`](#change). |")
        elif inner := list(_models_in(field.annotation)):
            below += _sections(inner[0][0], f"{key}.{name}{inner[0][1]}".lstrip("."))
        else:
            choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
            meaning = field.description.replace("<", "&lt;") + (f" One of {choices}." if choices else "")
            rows.append(f"| `{name}` | {_default(field)} | {meaning} |")
    title = f"{'###' if '.' in key else '##'} `{key}`\n\n{model.__doc__}" if key else "## Top level"
    return [f"{title}\n\n| Key | Default | Meaning |\n|---|---|---|\n" + "\n".join(rows) + "\n", *below]


def _helps(command, parent=None, name="whatifd"):
    context = click.Context(
        command, parent, name, terminal_width=110, max_content_width=110, **command.context_settings
    )
    if parent:
        text = re.sub(r"(\n\nOptions:)?\n  -h, --help .*", "", command.get_help(context))
        yield f"## {context.command_path}\n\n```text\n{text}\n```\n"
    for sub in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _helps(command.get_command(context, sub), context, sub)


def pages():
    schemas = {
        f"docs/schemas/{kind}.json": CliRunner().invoke(cli, ["schema", kind]).stdout for kind in KINDS
    }
    return {
        "docs/config.md": "\n".join([CONFIG_INTRO, *_sections(Config)]),
        "docs/cli.md": "\n".join([CLI_INTRO, *_helps(cli)]),
        **schemas,
    }


if __name__ == "__main__":
    (ROOT / "docs/schemas").mkdir(exist_ok=True)
    for name, text in pages().items():
        (ROOT / name).write_text(text, encoding="utf-8")
