"""The task tree: a task per job, with its limits, deadlines, signals and retries."""
