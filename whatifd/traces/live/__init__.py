"""Sources that are asked over a network."""

from whatifd.base.retries import RequestError
from whatifd.errors import SourceError


class SourceRequestError(RequestError, SourceError):
    """A live source answered with an error status, or not at all."""
