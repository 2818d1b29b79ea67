"""Errors that end a command. Their messages name the cause and the next step, and hold no trace content."""


class WhatifdError(Exception):
    """A failure to run. The command prints the message and exits 2."""


class ConfigError(WhatifdError):
    """The config, or something that it names, is wrong."""


class SourceError(WhatifdError):
    """Traces could not be read or selected."""


class RunStoppedError(WhatifdError):
    """A run cannot go on. It keeps what it has and reports Inconclusive with this finding."""

    def __init__(self, code: str, cause: str, fix: str) -> None:
        super().__init__(code, cause, fix)
        self.code, self.cause, self.fix = code, cause, fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"
