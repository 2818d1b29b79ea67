"""Options that several commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whatifd.base.home import CONFIG_NAME

if TYPE_CHECKING:
    from whatifd.config import Config

DEFAULT_CONFIG = Path(CONFIG_NAME)
FILE = click.Path(dir_okay=False, path_type=Path)

config_option = click.option(
    "--config", "-c", "config_path", type=FILE, default=DEFAULT_CONFIG, show_default=True, help="The config."
)
settings_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Override a config key. Repeatable."
)
fields_option = click.option(
    "--field", "fields", multiple=True, metavar="OURS=YOURS", help="As source.fields. Repeatable."
)


def field_mapping(fields: tuple[str, ...]) -> dict[str, list[str]]:
    mapping: dict[str, list[str]] = {}
    for field in fields:
        ours, equals, yours = field.partition("=")
        if not equals:
            raise click.UsageError(f"--field {field}: write OURS=YOURS, such as --field input=question.")
        mapping.setdefault(ours, []).extend(yours.split(","))
    return mapping


def config_or_defaults(path: Path, settings: Sequence[str] = ()) -> "Config":
    """The config. Where none is named and there is none here, the defaults."""
    from whatifd.config import load_config

    if path == DEFAULT_CONFIG and not path.exists():
        return load_config({"source": {"path": "."}}, settings=settings)
    return load_config(path, settings=settings)


def scale_option(flag: str, text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """An option for the worst and the best value of a file's numbers, passed as `scale`."""

    def ordered(_context: click.Context, _option: click.Parameter, ends: tuple[float, float]) -> object:
        if not 0 < ends[1] - ends[0] < float("inf"):
            raise click.BadParameter("give the worst value and then the best, such as 1 5.")
        return ends

    return click.option(
        flag,
        "scale",
        type=(float, float),
        default=(0, 1),
        callback=ordered,
        metavar="WORST BEST",
        help=f"{text}  [default: 0 1]",
    )
