"""A column with no values yet gets its type from the first that come."""


def test_a_header_alone_does_not_make_every_column_text(on_each):
    on_each.job()
    on_each.drop("a.csv", "id,day,price,paid,note\n")
    on_each.once()
    on_each.drop("b.csv", 'id,day,price,paid,note\n1,25/12/2027,"1,200.25",true,\n')
    on_each.once()
    [(id, day, price, paid)] = on_each.database.sql("SELECT id, day, price, paid FROM orders")
    assert (id, str(day), float(price), paid) == (1, "2027-12-25", 1200.25, True)


def test_a_column_that_someone_else_filled_stays_text(on_each):
    on_each.job()
    on_each.drop("a.csv", "id,code\n1,\n")
    on_each.once()
    on_each.database.sql("UPDATE orders SET code = '007'")
    on_each.drop("b.csv", "id,code\n2,5\n")
    on_each.once()
    assert on_each.database.sql("SELECT code FROM orders ORDER BY id") == [("007",), ("5",)]


def test_a_column_under_a_view_stays_text(on_postgresql):
    on_postgresql.job()
    on_postgresql.drop("a.csv", "id,code\n1,\n")
    on_postgresql.once()
    on_postgresql.database.sql("CREATE VIEW report AS SELECT * FROM orders")
    on_postgresql.drop("b.csv", "id,code\n2,5\n")
    on_postgresql.once()
    assert on_postgresql.database.sql("SELECT code FROM report ORDER BY id") == [(None,), ("5",)]
