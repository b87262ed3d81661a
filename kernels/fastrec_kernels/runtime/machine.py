"""The cores and the memory that this process may use, within every control group that it is nested in."""

import functools
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .forks import imported

_ROOT = Path("/")


def _words(path: Path) -> list[str]:
    """A file's words, or none where this kind of control group, or this system, has no such file."""
    try:
        return path.read_text().split()
    except OSError:
        return []


def _lines(name: str) -> list[str]:
    path = _ROOT / "proc/self" / name
    return os.fsdecode(path.read_bytes()).splitlines() if path.exists() else []


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, in hierarchies of version 1 and 2."""
    own = {
        name: path for _, names, path in (line.split(":", 2) for line in _lines("cgroup")) for name in names.split(",")
    }
    for line in _lines("mountinfo"):
        mount, _, system = (part.split() for part in line.partition(" - "))
        is_ours = system[0] == "cgroup2" or (system[0] == "cgroup" and controller in system[-1].split(","))
        if is_ours and (path := own.get("" if system[0] == "cgroup2" else controller)):
            # A container may have its own group mounted as the top, and still see the host's name for it.
            group = PurePosixPath(path)
            below = group.relative_to(mount[3]) if group.is_relative_to(mount[3]) else PurePosixPath()
            yield from (_ROOT / mount[4].lstrip("/") / level for level in (below, *below.parents))


@functools.cache
def _cpu_quota() -> float:
    quotas = [math.inf]
    for group in _groups("cpu"):
        limit = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(limit) == 2 and limit[0].isdecimal():
            quotas.append(math.ceil(int(limit[0]) / int(limit[1])))
    return min(quotas)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(cores, _cpu_quota()))


def _room_in_groups() -> Iterator[int]:
    """What each limited group has left. Its cached files count as free, since the system drops them on demand."""
    for group in _groups("memory"):
        for limit_file, usage_file, prefix in (
            ("memory.max", "memory.current", ""),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ):
            figures, words = _words(group / limit_file) + _words(group / usage_file), _words(group / "memory.stat")
            if len(figures) == 2 and figures[0].isdecimal():
                stats = dict(zip(words[::2], words[1::2], strict=True))
                cached = sum(int(stats.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                yield int(figures[0]) - int(figures[1]) + cached


def free_memory() -> int:
    """The bytes that this process can still take, within the limits of its machine, container and shell."""
    psutil = imported("psutil")
    process, limits = psutil.Process(), [psutil.virtual_memory().available, *_room_in_groups()]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - process.memory_info().vms)
    return max(0, int(min(limits)))


def describe_machine() -> str:
    host, memory = imported("llvmlite.binding"), imported("psutil").virtual_memory().total / 1e9
    vectors = next((name for name in ("avx512f", "avx2", "neon") if host.get_host_cpu_features().get(name)), "no")
    cores = f"{usable_cores()} of {os.cpu_count()} cores"
    cpu = f"{platform.machine()} ({host.get_host_cpu_name()}, {vectors} vectors)"
    return f"{platform.system()} on {cpu}, {cores}, {memory:.0f} GB"
