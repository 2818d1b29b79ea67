"""A full disk, a read-only folder and a damaged store, by means that work for root and for other users."""

import ctypes
import os
import resource
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, _CAPABILITY_VERSION = 24, 1, 0x20080522
_PARTS = {
    "project": ("**", "**/*"),
    "home": (".whatifd", ".whatifd/**/*"),
    "store": (".whatifd/store*",),
    "reports": (".whatifd/evidence", ".whatifd/runs"),
}


def limit_file_size(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@cache
def can_mount():
    command = ["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", str(Path(__file__).parent)]
    with suppress(OSError):
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    return False


def mount_small_disk(folder, size):
    """Put a tmpfs on the folder, seen by this process and its children only, and return a handle to it."""
    user, group = os.getuid(), os.getgid()
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    for name, line in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        Path("/proc/self", name).write_text(line, encoding="ascii")
    folder.mkdir(exist_ok=True)
    _call("mount", b"tmpfs", bytes(folder), b"tmpfs", ctypes.c_ulong(0), f"size={size},mode=700".encode())
    return os.open(folder, os.O_RDONLY)


def obey_permissions():
    """Give up root's right to write anywhere, for this process and the programs that it starts."""
    if os.getuid() == 0:
        header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
        _call("prctl", _PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, 0, 0, 0)
        _call("capset", header, sets)


def _call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name} failed")


@contextmanager
def read_only(project, part):
    paths = [path for pattern in _PARTS.get(part, ()) for path in project.glob(pattern)]
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    try:
        yield
    finally:
        for path in (project, *project.rglob("*")) if part else ():
            path.chmod(path.stat().st_mode | 0o200)


def damage(store, how, random):
    """Whether there was a store to damage. `scores` turns each bad score into a perfect one."""
    try:
        with closing(sqlite3.connect(f"file:{store}?mode=rw", uri=True)) as database, database:
            database.execute("SELECT count(*) FROM entries")
            if how == "scores":
                better = """replace(replace(value, '"":0.0', '"":1.0'), '"":0.8', '"":1.0')"""
                database.execute(f"UPDATE entries SET value = CAST({better} AS BLOB)")
            elif how == "columns":
                table, column = random.choice([("runs", "started"), ("entries", "created"), ("runs", "id")])
                database.execute(f"UPDATE {table} SET {column} = CAST({column} AS BLOB)")
    except sqlite3.Error:
        return False
    data = bytearray(store.read_bytes())
    if how == "junk":
        data = random.randbytes(len(data))
    elif how == "truncated":
        data = data[: random.randrange(len(data))]
    elif how == "page":
        start = 4096 * random.randrange(len(data) // 4096)
        data[start : start + 4096] = bytes(4096)
    elif how == "bits":
        for _ in range(30):  # Past the header, whose version field would then ask for an upgrade.
            data[random.randrange(100, len(data))] ^= 1 << random.randrange(8)
    store.write_bytes(data)
    return True
