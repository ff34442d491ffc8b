"""Downloads from OpenSSH's server, beside its own `sftp`: one large file, and many small ones over a slow link."""

import filecmp
import os
import shlex
import shutil
from functools import partial
from urllib.parse import urlsplit

from tests.support.proxy import Proxy
from tests.support.vendors import sshd

MEGABYTE = 1024 * 1024


def bench_large_download(bench):
    """One file of 500 MB over SFTP, then one of a byte, whose time is that of starting and logging in"""
    with sshd() as vendor:
        with open(vendor.root / "large.csv", "wb") as file:
            for _ in range(bench.scaled(500)):
                file.write(os.urandom(MEGABYTE))
        site = bench.workspace()
        large = download(bench, site, vendor, vendor.settings)
        report(bench, large, at_least=1)
        vendor.put("large.csv", b"x")
        tiny = download(bench, site, vendor, vendor.settings)
        transfer = {name: large[name].seconds - tiny[name].seconds for name in large}
        rate = transfer["sftp"] / transfer["agent once"]
        bench.report("times sftp's rate, without the start and login of either", rate, at_least=1)


def bench_small_downloads(bench):
    """500 files of 5 KB over SFTP, with a round trip of 50 ms"""
    with sshd() as vendor, Proxy(vendor.port, round_trip=0.05) as proxy:
        for number in range(bench.scaled(500)):
            vendor.put(f"{number}.csv", os.urandom(5000))
        report(bench, download(bench, bench.workspace(), vendor, vendor.through(proxy)), at_least=4)


def download(bench, site, vendor, settings):
    url = urlsplit(settings["url"])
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
    commands = {"agent once": lambda: bench.agent(site), "sftp": lambda: bench.time(sftp)}
    if len(vendor.names()) == 1:
        # The same work as the agent's: the file is also flushed to the disk, and hashed.
        script = f"{shlex.join(map(str, ['sftp', '-f', *sftp[1:]]))} && openssl sha256 {site.inbox}/*"
        commands["sftp -f, then openssl sha256"] = lambda: bench.time(["sh", "-c", script])
    return bench.side_by_side({name: partial(checked, command) for name, command in commands.items()})


def report(bench, times, at_least):
    ours = times["agent once"]
    for name, theirs in times.items():
        if theirs is not ours:
            bench.report(f"times as fast as {name}", theirs.seconds / ours.seconds, at_least=at_least)
    bench.report("peak memory in MB", ours.megabytes, at_most=300)
