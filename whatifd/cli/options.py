"""Options that several commands share."""

from pathlib import Path

import click

DEFAULT_CONFIG = Path("whatifd.config.yaml")
FILE = click.Path(dir_okay=False, path_type=Path)

config_option = click.option(
    "--config", "-c", "config_path", type=FILE, default=DEFAULT_CONFIG, show_default=True, help="The config."
)
