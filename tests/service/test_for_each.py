"""Jobs listed in a table."""

from tests.support.faults import ids, numbered


def list_feeds(workspace, *rows, query='SELECT folder, pattern, target AS "table" FROM feeds', **settings):
    workspace.database.create("feeds", "folder text", "pattern text", "target text")
    for row in rows:
        workspace.database.sql(f"INSERT INTO feeds VALUES {row}")
    workspace.jobs({"feeds": {"for_each": query} | settings})


def test_the_list_is_read_again_while_running(workspace):
    list_feeds(workspace, ("east", "*.csv", "east"), poll="100ms")
    workspace.drop("a.csv", numbered(0, 1), "east")
    workspace.drop("a.txt", numbered(1, 1), "west")
    running = workspace.start()
    running.wait_for("file.loaded", job="feeds:east")
    workspace.database.sql("UPDATE feeds SET folder = 'west', pattern = '*.txt', target = 'west'")
    running.wait_for("file.loaded", job="feeds:west")
    workspace.drop("b.csv", numbered(2, 1), "east")
    workspace.drop("b.txt", numbered(3, 1), "west")
    running.wait_for("file.loaded", 2, job="feeds:west")
    assert (ids(workspace.database, "east"), ids(workspace.database, "west")) == ([0], [1, 3])


def test_a_row_supplies_no_sql_and_a_bad_row_stops_no_other(workspace):
    list_feeds(workspace, ("a", "*.csv", "x; DROP TABLE feeds"), ("b", "{date:%Q}", "b"), ("c", "*.csv", "file_import"))
    workspace.drop("a.csv", numbered(0, 1), "a")
    assert len(workspace.once(expect=2).events("job.error")) == 2
    assert (ids(workspace.database, '"x; DROP TABLE feeds"'), workspace.database.count("feeds")) == ([0], 3)


def test_a_row_sets_nothing_else(workspace):
    list_feeds(workspace, query="SELECT 'inbox' AS folder, 'DROP TABLE feeds' AS before_sql")
    assert 'not "before_sql"' in workspace.once(expect=2).message("job.error")
