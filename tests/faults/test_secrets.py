"""A secret appears in no log, error, ledger entry or argument."""

import sys
from urllib.parse import quote

import pytest

from tests.support.servers import free_port

SECRET = "s3cr3t/p@ss:w#rd?"


@pytest.fixture(autouse=True)
def in_environment(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", SECRET)


def assert_hidden(*texts):
    for piece in ("s3cr3t", "w#rd", quote("w#rd")):
        assert piece not in "".join(map(str, texts))


@pytest.mark.parametrize(
    "settings",
    [
        {"database": "postgresql://agent:${DB_PASSWORD}@127.0.0.1:PORT/x"},
        {"database": f"postgresql://agent:{SECRET}@127.0.0.1:PORT/x"},
        {"database": "mysql://agent:${DB_PASSWORD}@127.0.0.1:PORT/x"},
        {"database": "odbc:Driver=Nothing;PWD=${DB_PASSWORD}"},
        {"pull": {"url": "ftp://acme:${DB_PASSWORD}@127.0.0.1:PORT/x", "timeout": "1s"}},
        {"database_password": ["${DB_PASSWORD}"]},
    ],
    ids=str,
)
def test_errors_leave_passwords_out(workspace, settings):
    workspace.job(**settings)
    workspace.config.write_text(workspace.config.read_text().replace("PORT", str(free_port())))
    run = workspace.agent("check", expect=None)
    assert run.code in (2, 4)
    assert_hidden(run.out, run.err)


def test_a_password_with_any_characters_signs_in_and_a_wrong_one_is_named(on_postgresql):
    database = on_postgresql.database
    database.sql(
        f"DO $$ BEGIN CREATE ROLE guarded LOGIN SUPERUSER PASSWORD '{SECRET}'; "
        "EXCEPTION WHEN duplicate_object THEN END $$"
    )
    (on_postgresql.root / "password").write_text(SECRET + "\n")
    url = database.url.replace("agent@", "guarded@")
    for settings in (
        {"database": url.replace("@", ":${DB_PASSWORD}@")},
        {"database": url, "database_password": "${file:password}"},
    ):
        on_postgresql.job(**settings)
        on_postgresql.once()
    on_postgresql.job(database=url, database_password="${DB_PASSWORD}x")
    run = on_postgresql.once(expect=4)
    assert "refused the login" in run.message("job.error")
    assert_hidden(run.out)


def test_an_action_gets_a_secret_in_its_environment_only(workspace):
    workspace.job(actions=[{"run": ["tool", "--password", "${DB_PASSWORD}"]}])
    assert "env = " in workspace.once(expect=2).err
    leak = "import os, sys; sys.exit('my password is ' + os.environ['KEY'])"
    workspace.job(actions=[{"run": [sys.executable, "-c", leak], "env": {"KEY": "${DB_PASSWORD}"}, "retries": 0}])
    workspace.drop("a.csv", "id\n1\n")
    run = workspace.once(expect=1)
    assert "my password is ***" in run.message("action.failed")
    assert_hidden(run.out, workspace.database.rows("file_import_action"), workspace.database.ledger("*"))
