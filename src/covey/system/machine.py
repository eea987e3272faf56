"""The cores and the memory that this process may use, in a container or a cluster job too."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
NVIDIA_CARDS = Path("/dev")


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    quotas = [*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    shares = [ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([len(affinity(0)) if affinity else os.cpu_count() or 1, *shares])


def memory() -> int:
    """Returns the bytes of memory that this process may use."""
    limits = [size for (size,) in (*_limits("memory.max"), *_limits("memory.limit_in_bytes"))]
    if psutil.LINUX:
        kinds = psutil.RLIMIT_AS, psutil.RLIMIT_DATA  # as `ulimit` sets them
        limits += [psutil.Process().rlimit(kind)[0] for kind in kinds]
    return min([psutil.virtual_memory().total, *(size for size in limits if size > 0)])


def has_nvidia_card() -> bool:
    return any(NVIDIA_CARDS.glob("nvidia[0-9]*"))


def _limits(*files: str) -> Iterator[list[int]]:
    """Yields the numbers in these files, for each of our control groups and all above it."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # it has no such file, or that says "max"
                texts = [(CGROUPS / controllers / group / name).read_text() for name in files]
                yield [int(word) for word in " ".join(texts).split()]
