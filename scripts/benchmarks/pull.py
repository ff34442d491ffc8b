"""Downloads from OpenSSH's server, beside its own `sftp`: one large file, and many small ones over a slow link."""

import filecmp
import os
import shutil
from urllib.parse import urlsplit

from tests.support.proxy import Proxy
from tests.support.vendors import sshd

MEGABYTE = 1024 * 1024


def bench_large_download(bench):
    """One file of 500 MB over SFTP."""
    with sshd() as vendor:
        with open(vendor.root / "large.csv", "wb") as file:
            for _ in range(bench.scaled(500)):
                file.write(os.urandom(MEGABYTE))
        compare(bench, vendor, vendor.settings, at_least=1)


def bench_small_downloads(bench):
    """500 files of 5 KB over SFTP, with a round trip of 50 ms."""
    with sshd() as vendor, Proxy(vendor.port, round_trip=0.05) as proxy:
        for number in range(bench.scaled(500)):
            vendor.put(f"{number}.csv", os.urandom(5000))
        compare(bench, vendor, vendor.through(proxy), at_least=4)


def compare(bench, vendor, settings, at_least):
    site, url = bench.workspace(), urlsplit(settings["url"])
    site.job(table=None, pull=settings)

    def checked(command):
        shutil.rmtree(site.inbox)
        site.inbox.mkdir()
        for ledger in site.root.glob("agent.db*"):
            ledger.unlink()
        timing = command()
        assert site.names() == vendor.names()
        assert all(filecmp.cmp(vendor.root / one, site.inbox / one, shallow=False) for one in site.names())
        return timing

    known_hosts = site.root / "known_hosts"
    sftp = [
        "sftp", "-q", "-F", "none", "-i", settings["key_file"], "-P", url.port, "-o", "IdentitiesOnly=yes",
        "-o", f"UserKnownHostsFile={known_hosts}", "-o", "StrictHostKeyChecking=accept-new",
        f"{url.username}@{url.hostname}:{url.path}/*.csv", site.inbox,
    ]  # fmt: skip
    ours, theirs = bench.side_by_side(
        {
            "agent once": lambda: checked(lambda: bench.agent(site)),
            "sftp": lambda: checked(lambda: bench.time(sftp)),
        }
    ).values()
    bench.report("times as fast as sftp", theirs.seconds / ours.seconds, at_least=at_least)
    bench.report("peak memory in MB", ours.megabytes, at_most=300)
