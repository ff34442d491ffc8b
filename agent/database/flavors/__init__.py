"""What differs in each database's SQL: its types, locks and catalogue. A flavor serves any driver."""
