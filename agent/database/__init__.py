"""Stage: the ledger and the target tables, on each kind of database."""
