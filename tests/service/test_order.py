"""`upsert` and `replace` keep their order, and their table whole, when files are late, wrong or retried."""

import pytest

from agent.service.finder import Finder
from tests.support.faults import ids, next_tick, numbered

DATED, PARTS = "{date:%Y%m%d}.csv", "{date:%Y%m%d}_*.csv"
BAD = "id,note\n1,a,b,c\n2,d\n"


@pytest.mark.parametrize("pattern", ["*.csv", PARTS])
def test_a_new_file_does_not_pass_one_that_was_blocked(workspace, pattern):
    workspace.job(mode="upsert", key="id", pattern=pattern)
    workspace.drop("20270104_1.csv", BAD)
    workspace.drop("20270104_2.csv", "id,note\n1,second\n")
    workspace.once(expect=1)
    workspace.drop("20270104_1.csv", "id,note\n1,first\n")
    workspace.drop("20270104_3.csv", "id,note\n1,third\n")
    assert workspace.once().files("file.loaded") == [f"20270104_{number}.csv" for number in (1, 2, 3)]


def test_nor_when_an_operator_has_just_unblocked_it(workspace):
    workspace.job(mode="upsert", key="id", pattern=DATED, poll="1s")
    workspace.drop("20270102.csv", BAD)
    workspace.drop("20270103.csv", numbered(3, 1))
    running = workspace.start()
    running.wait_for("file.waiting")
    workspace.real("skip", "20270102.csv")
    workspace.drop("20270104.csv", numbered(4, 1))
    assert running.wait_for("file.loaded", 2)["file"] == "20270104.csv"


def test_a_name_dated_far_ahead_is_held(workspace):
    workspace.job(mode="replace", pattern=DATED)
    for day in ("20250103", "20750104", "20250105"):
        workspace.drop(f"{day}.csv", numbered(int(day), 1))
    assert workspace.once(expect=1).files("file.held") == ["20750104.csv"]
    assert ids(workspace.database) == [20250105]


def test_a_name_is_not_far_ahead_of_the_day_that_stands_for_today(workspace):
    workspace.job(mode="replace", pattern=DATED)
    for day in ("20250103", "20750104"):
        workspace.drop(f"{day}.csv", numbered(int(day), 1))
    workspace.once("--date", "2075-01-04")
    assert ids(workspace.database) == [20750104]


@pytest.mark.parametrize(("choice", "expected"), [("--reload", [2]), ("--append", [1, 2])])
def test_a_part_resent_in_another_case_waits_for_a_choice(workspace, choice, expected):
    workspace.job(mode="replace", delivery="date", pattern="{date:%Y%m%d}_*.csv")
    workspace.drop("20270102_north.csv", numbered(1, 1))
    workspace.once()
    next_tick()
    workspace.drop("20270102_NORTH.csv", numbered(2, 1))
    assert workspace.once(expect=1).files("file.held") == ["20270102_NORTH.csv"]
    assert ids(workspace.database) == [1]
    workspace.agent("retry", choice, "20270102_NORTH.csv")
    workspace.once()
    assert ids(workspace.database) == expected


def test_an_old_failed_file_does_not_replace_a_later_one(workspace):
    workspace.job(mode="replace", delivery="file")
    workspace.drop("monday.csv", BAD)
    workspace.drop("tuesday.csv", numbered(7, 1))
    workspace.once(expect=1)
    workspace.job(mode="replace", delivery="file", max_rejects=1)
    assert "tuesday.csv, has been loaded since" in workspace.once().message("file.skipped")
    assert ids(workspace.database) == [7]


def test_going_back_to_a_date_takes_reload_and_brings_all_its_parts(workspace):
    workspace.job(mode="replace", delivery="date", pattern=PARTS, archive="archive")
    for number, name in enumerate(["20270103_a", "20270103_b", "20270104_a"]):
        workspace.drop(f"{name}.csv", numbered(number, 1))
    workspace.once()
    workspace.agent("retry", "20270103_b.csv")
    assert ids(workspace.database) == [2]
    workspace.agent("retry", "20270103_b.csv", "--reload")
    assert ids(workspace.database) == [0, 1]


def test_retrying_a_part_of_a_run_never_loads_it_alone(workspace):
    workspace.job(mode="replace", delivery="run", archive="archive")
    for names in ("ab", "cd"):
        for name in names:
            workspace.drop(f"{name}.csv", numbered(ord(name), 1))
        workspace.once()
    workspace.agent("retry", "c.csv")
    workspace.agent("retry", "c.csv", "--reload")
    assert "half full" in workspace.agent("retry", "a.csv", "--reload", expect=2).err
    assert ids(workspace.database) == [ord("c"), ord("d")]


def test_a_part_without_its_marker_holds_up_its_own_delivery_only(workspace):
    workspace.job(mode="replace", delivery="date", pattern=PARTS, done_file="{name}.done")
    for number, name in enumerate(["20270103_a", "20270104_a", "20270105_a", "20270105_b"]):
        workspace.drop(f"{name}.csv", numbered(number, 1))
    for name in ("20270104_a", "20270105_a"):
        workspace.drop(f"{name}.csv.done", "")
    assert workspace.once().files("file.loaded") == ["20270104_a.csv"]
    running = workspace.start()
    running.wait_for("file.waiting", file="20270105_b.csv")
    (workspace.inbox / "20270105_b.csv").unlink()
    assert running.wait_for("file.loaded")["file"] == "20270105_a.csv"


def test_the_last_files_marker_does_not_vouch_for_the_next(workspace):
    workspace.job(mode="replace", pattern="p.csv", done_file="{name}.done")
    workspace.drop("p.csv", numbered(0, 1))
    workspace.drop("p.csv.done", "")
    workspace.once()
    workspace.drop("p.csv", numbered(1, 1))
    assert "a new marker" in workspace.once().message("file.waiting")
    workspace.drop("p.csv.done", "")
    workspace.once()
    assert ids(workspace.database) == [1]


def test_waiting_for_the_rest_of_a_run_does_not_scan_without_pause(workspace, monkeypatch):
    scans, scan = [], Finder.scan
    monkeypatch.setattr(Finder, "scan", lambda finder: scans.append(1) or scan(finder))
    workspace.job(mode="replace", delivery="run")
    workspace.drop("a.csv", numbered(0, 1))
    workspace.once("--wait", "1s", "--files", "2", expect=3)
    assert len(scans) < 15


@pytest.mark.parametrize("setting", ["before_sql", "after_sql"])
def test_sql_that_commits_by_itself_neither_empties_nor_doubles(on_postgresql, setting):
    database = on_postgresql.database
    database.sql("CREATE TABLE orders AS SELECT -1 AS id, 'old' AS note")
    on_postgresql.job(
        **{setting: "END; SELECT 1 FROM orders WHERE " + ("true" if setting == "before_sql" else "nothing")}
    )
    on_postgresql.drop("a.csv", numbered(0, 1))
    on_postgresql.once(expect=2)
    on_postgresql.once(expect=None)
    assert ids(database) == ([-1] if setting == "before_sql" else [-1, 0])
