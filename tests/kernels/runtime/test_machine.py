"""Limits of containers, on made-up trees of control groups."""

import os

import pytest

from fastrec_kernels.runtime import machine

MB = 10**6
VERSION_2 = {
    "proc/self/cgroup": "0::/pods/a/b\n",
    "proc/self/mountinfo": "1 0 0:1 / / rw - ext4 a rw\n2 1 0:2 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
    "sys/fs/cgroup/pods/a/b/cpu.max": "max 100000\n",
    "sys/fs/cgroup/pods/a/cpu.max": "250000 100000\n",
    "sys/fs/cgroup/pods/cpu.max": "900000 100000\n",
    "sys/fs/cgroup/pods/a/b/memory.max": "max\n",
    "sys/fs/cgroup/pods/a/b/memory.current": f"{MB}\n",
    "sys/fs/cgroup/pods/memory.max": f"{100 * MB}\n",
    "sys/fs/cgroup/pods/memory.current": f"{90 * MB}\n",
    "sys/fs/cgroup/pods/memory.stat": f"anon 5\nactive_file {10 * MB}\ninactive_file {20 * MB}\n",
}
# Without a namespace of its own, a container sees the host's name for the group that is mounted as its top.
VERSION_1 = {
    "proc/self/cgroup": "4:memory:/docker/1f/job\n3:cpu,cpuacct:/docker/1f/job\n2:cpuset:/\n0::/\n",
    "proc/self/mountinfo": (
        "2 1 0:2 /docker/1f /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "3 1 0:3 /docker/1f /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
    ),
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "300000\n",
    "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/job/memory.usage_in_bytes": f"{MB}\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{100 * MB}\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{80 * MB}\n",
    "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {20 * MB}\n",
}


@pytest.fixture
def system(tmp_path, monkeypatch):
    def build(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(machine, "_cpu_quota", machine._cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return build


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])
def test_the_tightest_group_above_counts(files, system):
    system(files)
    assert (machine.usable_cores(), machine.free_memory()) == (3, 40 * MB)


def test_without_control_groups(system):
    assert machine.usable_cores() == 64 and machine.free_memory() > 100 * MB
