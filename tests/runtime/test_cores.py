import os

import pytest

from hornbeam.runtime import cores, pool

V1 = "4:memory:/pod\n2:cpu,cpuacct:/docker/abc\n0::/\n"
PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "250000 100000\n"}, 3),
        ("0::/a/b\n", {"a/b/cpu.max": "800000 100000\n", "cpu.max": "400000 100000\n"}, 4),
        (V1, PERIOD | {"cpu/cpu.cfs_quota_us": "200000\n"}, 2),
        (V1, PERIOD | {"cpu/cpu.cfs_quota_us": "-1\n"}, None),
        (None, {}, None),
    ],
)
def test_the_quota_is_the_least_of_the_groups(tmp_path, memberships, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": memberships} if memberships else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.cpu_quota(str(tmp_path)) == expected


@pytest.mark.parametrize(("quota", "expected"), [(2, 2), (100, 64), (None, 64)])
def test_the_quota_bounds_the_default_but_not_a_request(monkeypatch, quota, expected):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    assert (pool.thread_count(), pool.thread_count(8)) == (expected, 8)
