import json

from agent.cli import run_command


def test_a_lone_file_needs_no_config(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AGENT_CONFIG", raising=False)
    (tmp_path / "a.csv").write_bytes("Stock list\n\nID;Name\n1;Café\n".encode("cp1252"))
    assert run_command(["preview", "a.csv"]) == 0
    shown = capsys.readouterr().out
    assert 'cp1252 text, split by ";", 2 lines skipped, with a header' in shown
    lines = [line.split() for line in shown.splitlines()]
    assert all(line in lines for line in (["id", "integer", "ID"], ["1", "Café"]))
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]
    assert run_command(["preview", "a.csv", "--json", "--rows", "1"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == [{"id": 1, "name": "Café"}]


def test_it_shows_values_as_text_and_makes_no_database(workspace):
    workspace.job()
    file = workspace.drop("a.csv", 'id,note\n1,"[red]a\x1b[2J\nb"\n')
    assert r"[red]a\x1b[2J\nb" in workspace.agent("preview", file).out
    answer = workspace.agent("preview", file, "--json").json
    assert (answer["job"], answer["table_exists"], answer["row_count"]) == ("orders", False, 1)
    assert workspace.names(".") == ["agent.toml", "inbox/a.csv"]


def test_it_foretells_the_rejects_of_a_users_table(on_postgresql):
    on_postgresql.database.create("orders", "id integer", "code varchar(2)")
    on_postgresql.drop("a.csv", "id,code\n1,ab\nx,cd\n3,toolong\n")
    on_postgresql.job()
    assert "With 2 bad rows" in on_postgresql.agent("preview", "a.csv", expect=1).out
    on_postgresql.job(max_rejects=2)
    answer = on_postgresql.agent("preview", "a.csv", "--json").json
    assert not on_postgresql.database.has_table("file_import")
    on_postgresql.once()
    foretold = [(str(reject["line"]), reject["column"], reject["reason"]) for reject in answer["rejects"]]
    assert foretold == on_postgresql.database.rows("file_import_reject", "line, column_name, reason")
    assert (len(foretold), answer["row_count"]) == (2, on_postgresql.database.count("orders"))


def test_it_shows_how_the_table_would_change_and_what_the_ledger_says(workspace):
    workspace.job(archive="archive")
    workspace.drop("a.csv", "id,n\n1,2\n")
    workspace.once()
    assert "already loaded" in workspace.agent("preview", workspace.root / "archive/a.csv").out
    elsewhere = workspace.drop("b.csv", "id,n,note\n2,2.5,x\n", "downloads")
    columns = workspace.agent("preview", elsewhere, "--json").json["columns"]
    assert [column["change"] for column in columns] == [None, "was integer", "added"]


def test_a_value_far_into_the_file_decides_the_type(workspace):
    workspace.job()
    file = workspace.drop("a.csv", "id,n\n" + "1000000,2000000\n" * 150_000 + "1,2.5\n")
    answer = workspace.agent("preview", file, "--json").json
    assert (answer["columns"][1]["type"], answer["row_count"], len(answer["rows"])) == ("decimal", 150_001, 5)


def test_an_unknown_or_shared_file_says_what_to_do(workspace):
    workspace.jobs({name: {"folder": "inbox", "table": name} for name in ("one", "two")})
    file = workspace.drop("orders.csv", "id,n\n1,2\n")
    assert 'Did you mean "orders.csv"' in workspace.agent("preview", "order.csv", expect=2).err
    assert "Add --job" in workspace.agent("preview", file, expect=2).err
    assert "job two" in workspace.agent("preview", file, "--job", "two").out
