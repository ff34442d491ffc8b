"""Stage: from a vendor to the folder."""
