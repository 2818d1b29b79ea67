"""Content hashes for cache keys, fingerprints and seeded orders."""

from hashlib import blake2b
from typing import Any

import msgspec

_encode = msgspec.json.Encoder(order="sorted", enc_hook=repr).encode


def digest(*parts: Any) -> str:
    """32 hex digits for JSON-like values and dataclasses. Key order does not matter."""
    return blake2b(_encode(parts), digest_size=16).hexdigest()
