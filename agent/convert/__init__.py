"""Stage: from text to typed batches and rejects."""
