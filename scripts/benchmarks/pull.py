"""Downloads from OpenSSH's server, beside its own `sftp`: one large file, and many small ones over a slow link."""

import filecmp
import json
import os
import shlex
import shutil
import statistics
from functools import partial
from urllib.parse import urlsplit

from tests.support.proxy import Proxy
from tests.support.vendors import sshd

MEGABYTE = 1024 * 1024


def bench_large_download(bench):
    """One file of 500 MB over SFTP"""
    with sshd() as vendor:
        with open(vendor.root / "large.csv", "wb") as file:
            for _ in range(bench.scaled(500)):
                file.write(os.urandom(MEGABYTE))
        compare(bench, vendor, vendor.settings, at_least=1)


def bench_small_downloads(bench):
    """500 files of 5 KB over SFTP, with a round trip of 50 ms"""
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
    transfers = []

    def by_agent():
        timing = bench.agent(site)
        events = map(json.loads, bench.output.splitlines())
        transfers.extend(event["seconds"] for event in events if event["event"] == "file.pulled")
        return timing

    commands = {"agent once": by_agent, "sftp": lambda: bench.time(sftp)}
    if len(vendor.names()) == 1:
        # The same work as the agent's: the file is also flushed to the disk, and hashed.
        script = f"{shlex.join(map(str, ['sftp', '-f', *sftp[1:]]))} && openssl sha256 {site.inbox}/*"
        commands["sftp -f, then openssl sha256"] = lambda: bench.time(["sh", "-c", script])
    times = bench.side_by_side({name: partial(checked, command) for name, command in commands.items()})
    ours = times.pop("agent once")
    for name, theirs in times.items():
        bench.report(f"times as fast as {name}", theirs.seconds / ours.seconds, at_least=at_least)
    if len(vendor.names()) == 1:
        rate = times["sftp"].seconds / statistics.median(transfers)
        bench.report("times sftp's rate, without the agent's start and login", rate, at_least=at_least)
    bench.report("peak memory in MB", ours.megabytes, at_most=300)
