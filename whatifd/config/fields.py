"""Field types that several sections share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from whatifd.base.usercode import REFERENCE


def search_folders(base: Path, search_path: Iterable[str] = ()) -> list[Path]:
    """Where paths and `python:` modules resolve: the config's folder, the working directory, then these."""
    return list(dict.fromkeys([base, Path.cwd(), *((base / folder).resolve() for folder in search_path)]))


def _existing_file(path: Path, info: ValidationInfo) -> Path:
    folders: list[Path] = (info.context or {}).get("folders", [Path.cwd()])
    for folder in folders:
        if (found := folder / path.expanduser()).is_file():
            return found.resolve()
    raise ValueError(f"there is no file {str(path)!r} in {' or '.join(map(str, folders))}. Check the path.")


def _reference(text: str) -> str:
    if not REFERENCE.fullmatch(text):
        raise ValueError(
            f"{text!r} is not of the form python:module:name, such as python:my_agent.replay:run."
        )
    return text


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


ExistingFile = Annotated[Path, AfterValidator(_existing_file)]
PythonReference = Annotated[str, AfterValidator(_reference)]
Strings = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
"""A list of strings, for which one bare string will do."""
