"""Reading the YAML, JSON and text files that users write."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from whatifd.errors import ConfigError

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 100
MAX_EXPANDED_NODES = 2_000_000

_SURROGATE_PAIR = re.compile(r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_TYPING_SLIPS = {
    "```": "Remove the ``` lines around it.",
    "\t": "Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}": "There is a non-breaking space near there. Type a plain one.",
}

Key = tuple[str | int, ...]


@dataclass
class Document:
    """A parsed file, with the line of each key. A duplicate is a key, its line and its earlier line."""

    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    duplicates: list[tuple[Key, int, int]] = field(default_factory=list)

    def refuse_duplicates(self, name: str) -> None:
        for key, line, first in self.duplicates[:1]:
            raise ConfigError(f"{name}:{line}: {key[-1]} is also set on line {first}. Keep one.")

    def line_of(self, key: Key) -> int:
        """The line of the key, or of its nearest parent that the file has."""
        return next((self.lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self.lines), 1)


class _Loader(yaml.CSafeLoader):
    pass


# JSON and YAML 1.2 read 1e-3 as a number; YAML 1.1 would make it text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]\d+$"), list("-+0123456789")
)


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without a byte order mark and with plain line ends."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB. Use a smaller file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_data(path: Path) -> Any:
    return parse_data(read_text(path), name=str(path))


def parse_data(text: str, *, name: str) -> Any:
    """The content of YAML or JSON. A duplicate key is an error."""
    document = parse_document(text, name=name)
    document.refuse_duplicates(name)
    return document.data


def parse_document(text: str, *, name: str) -> Document:
    """Parse YAML or JSON. `name` stands for it in errors, which never quote its content."""
    if text.lstrip().startswith(("{", "[")):  # JSON may write an emoji as two escapes, which YAML refuses.
        text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"') if pair[1] else pair[0], text)
    document = Document()
    loader = _Loader(text)
    try:
        _refuse_oversized(text, name)
        if node := loader.get_single_node():
            _index(node, (), document)
            document.data = loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{name}:{line}: not valid YAML: {error.problem}. {_advice(text, line)}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{name} holds a control character. Save it as plain UTF-8 text.") from None
    except ValueError:
        raise ConfigError(f"{name} holds an impossible date or number. Correct it, or quote it.") from None
    finally:
        loader.dispose()
    return document


def _advice(text: str, line: int) -> str:
    near = "\n".join(text.split("\n")[max(0, line - 2) : line + 1])
    for sign, advice in _TYPING_SLIPS.items():
        if sign in near:
            return advice
    return "Check the indentation there, and quote text that holds ': ' or '#'."


def _refuse_oversized(text: str, name: str) -> None:
    """Count the nodes that aliases would expand to, before anything is built."""
    sizes: dict[str, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_nodes):
                raise ConfigError(f"{name}: the alias *{event.anchor} contains itself. Write it out.")
            total += sizes.get(event.anchor or "", 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor or ""] = total - start + 1
        total += 1
        if len(open_nodes) > MAX_DEPTH:
            raise ConfigError(f"{name} is nested over {MAX_DEPTH} levels deep. Flatten it.")
        if total > MAX_EXPANDED_NODES:
            raise ConfigError(
                f"{name} holds over {MAX_EXPANDED_NODES:,} values with its aliases expanded. Make it smaller."
            )


def _index(node: yaml.Node, key: Key, document: Document) -> None:
    if isinstance(node, yaml.SequenceNode):
        for position, item in enumerate(node.value):
            document.lines[*key, position] = item.start_mark.line + 1
            _index(item, (*key, position), document)
    elif isinstance(node, yaml.MappingNode):
        seen: dict[str, int] = {}
        for name, value in node.value:
            child, line = (*key, str(name.value)), name.start_mark.line + 1
            if child[-1] in seen:
                document.duplicates.append((child, line, seen[str(name.value)]))
            document.lines[child] = seen[str(name.value)] = line
            _index(value, child, document)
