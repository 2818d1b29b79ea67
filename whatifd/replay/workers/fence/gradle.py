"""Keeping a Gradle daemon that is already running from starting the agent outside the fence."""

import os
import tempfile


def keep_daemons_private() -> str:
    """Have Gradle start daemons of its own for this process. Gives their folder, for the caller to remove.

    `org.gradle.daemon=false` would yield to `--daemon`, and would have each replay start Gradle anew.
    """
    folder = tempfile.mkdtemp(prefix="whatifd-gradle-")
    option = f'"-Dorg.gradle.daemon.registry.base={folder}"'
    os.environ["GRADLE_OPTS"] = f"{os.environ.get('GRADLE_OPTS', '')} {option}".lstrip()
    return folder
