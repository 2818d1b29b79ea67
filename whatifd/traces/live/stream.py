"""A live project, read from start to end."""

from collections.abc import Iterator

from whatifd.traces.live.project import Project
from whatifd.traces.live.service import chunks
from whatifd.traces.live.windows import Window
from whatifd.traces.stream import Stream
from whatifd.traces.trace import Trace


class LiveStream(Stream):
    """A window's traces, oldest first, with all their scores."""

    def __init__(self, project: Project, window: Window) -> None:
        self._project, self._window = project, window
        super().__init__(project.description)

    def placed(self) -> Iterator[tuple[str, Trace]]:
        listing = self._project.listing(self._window, ())
        self.formats[self._project.service.format] = 0
        self.is_whole = listing.complete
        self.note(listing.note(self._window))
        for chunk in chunks(listing.ids[::-1], self._project.service.batch):
            yield from ((self.description, trace) for trace in self._project.traces_by_id(chunk))
