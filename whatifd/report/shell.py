"""The frame, styles and script that every page shares."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from pydantic_core import to_json

from whatifd.report import charts, probes, text, wording

PAGE = Path(__file__).parent / "page"
_SHARED = [PAGE / name for name in ("base.css", "charts.css", "traces.css", "dom.js", "diff.js", "arms.js")]


def page(source: Path, **given: Any) -> str:
    """The page that `parts` gives, as one text."""
    return "".join(parts(source, **given))


def parts(
    source: Path,
    *,
    assets: Sequence[Path] = (),
    data: object = None,
    records: Iterable[object] = (),
    served: bool = False,
    **context: object,
) -> Iterator[str]:
    """A page that loads nothing, and may run no script but its own.

    Args:
        source: A Jinja template that extends `shell.html`. It is given `context`.
        assets: The page's own `.css` and `.js` files, which follow the shared ones.
        data: What the script gets as `DATA`.
        records: What it gets as `RECORDS`. Each is written before the next is asked for.
        served: The script may send requests to the page's own server.
    """
    style, script = (
        "\n".join(path.read_text(encoding="utf-8") for path in (*_SHARED, *assets) if path.suffix == suffix)
        for suffix in (".css", ".js")
    )
    return template(source).generate(
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        served=served,
        data=_json(data),
        records=map(_json, records),
        **context,
    )


def _json(value: object) -> str:
    """No "<" is left to close the element that holds it."""
    return to_json(value).decode().replace("<", "\\u003c")


@cache
def template(source: Path) -> Template:
    """A template from anywhere, which may use the shared ones."""
    return _environment().from_string(source.read_text(encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(PAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        wording=wording,
        probes=probes,
        Axis=charts.Axis,
        interval=text.interval,
        count=text.count,
    )
    environment.filters.update(score=text.score, signed=text.signed, spans=text.spans)
    return environment
