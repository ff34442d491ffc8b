"""One file's story: decide, read, convert, write, record, archive."""
