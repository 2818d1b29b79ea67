"""Reading the records that earlier runs left."""

from pathlib import Path
from typing import TypeVar

import msgspec

from whatifd.base.record import Record
from whatifd.errors import WhatifdError

Stored = TypeVar("Stored", bound=Record)


def read_stored(path: Path, kind: type[Stored], *, skip: str = "") -> Stored:
    """A versioned JSON file. A damaged one is an error, since passing over it could change a verdict."""
    try:
        fields = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, msgspec.Raw])
        if int(bytes(fields.get("schema_version", b"1"))) > 1:
            raise WhatifdError(f"{path} was written by a later whatifd. Upgrade whatifd to read it.")
        fields.pop(skip, None)
        return kind.model_validate_json(msgspec.json.encode(fields))
    except OSError as error:
        raise WhatifdError(f"Cannot read {path}: {error.strerror}. Make it readable, or remove it.") from None
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise WhatifdError(f"{path} is damaged, or is not whatifd's. Restore it, or remove it.") from None
