"""Prometheus metrics. Labels hold job names and fixed words only, never a file's name or a message."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from agent import __version__
from agent.model.events import Event
from agent.report.board import is_announcement

_JOB = "job_name"  # Prometheus gives every series a label `job` of its own, and would rename ours
_OUTCOMES = ("pulled", "seen", "loaded", "skipped", "held", "failed", "archived")
_STATES = ("idle", "waiting", "pulling", "loading", "late", "error")
_LOAD_SECONDS = (0.1, 0.5, 2, 10, 60, 300, 1800)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self._by_job: list[Counter | Gauge] = []
        self._jobs: set[str] = set()
        ProcessCollector(registry=self._registry)
        Gauge("agent_info", "The running version.", ["version"], registry=self._registry).labels(__version__).set(1)
        self._files = self._counter("files", "Files, by what became of them.", "outcome")
        self._rows = self._counter("rows", "Rows loaded.")
        self._rejects = self._counter("rejects", "Rows rejected in files that loaded.")
        self._loaded_bytes = self._counter("loaded_bytes", "Size of the files loaded.")
        self._pulled_bytes = self._counter("pulled_bytes", "Size of the files pulled.")
        self._errors = self._counter("errors", "Errors reported for the job as a whole, such as an unreachable vendor.")
        self._late = self._counter("missed_deadlines", "Times that an expected file was late.")
        self._actions = self._counter("actions", "Actions, by outcome.", "outcome")
        self._state = self._gauge("job_state", "1 for the state that the job is in.", "state")
        self._queued = self._gauge("queued_files", "Files waiting their turn.")
        self._troubled = self._gauge("troubled_files", "Files that failed or are held, and need a person.")
        self._last = self._gauge("last_file_timestamp_seconds", "When this process last loaded or saw a file.")
        self._seconds = Histogram(
            "agent_load_seconds", "Time to load a file.", buckets=_LOAD_SECONDS, registry=self._registry
        )

    def __call__(self, event: Event) -> None:
        name, job, facts = event.name, event.job, event.facts
        if name == "agent.started":
            for started in facts.get("jobs", ()):
                self._add_job(started)
        if job is None or name in ("file.progress", "file.finished") or is_announcement(event):
            return
        self._add_job(job)
        subject, _, outcome = name.partition(".")
        if subject == "file" and outcome in _OUTCOMES:
            self._files.labels(job, outcome).inc()
        if name in ("file.loaded", "file.seen"):
            self._last.labels(job).set(event.time)
        if name == "file.loaded":
            self._rows.labels(job).inc(facts.get("rows") or 0)
            self._rejects.labels(job).inc(facts.get("rejects") or 0)
            self._loaded_bytes.labels(job).inc(facts.get("size") or 0)
            self._seconds.observe(facts.get("seconds") or 0)
        elif name == "file.pulled":
            self._pulled_bytes.labels(job).inc(facts.get("size") or 0)
        elif name == "job.error":
            self._errors.labels(job).inc()
        elif name == "job.late":
            self._late.labels(job).inc()
        elif subject == "action":
            self._actions.labels(job, outcome).inc()
        elif name == "job.state":
            self._set_state(job, event)

    def render(self) -> bytes:
        """The text that /metrics serves. Safe from any thread."""
        return generate_latest(self._registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        self._by_job.append(counter := Counter(f"agent_{name}", meaning, [_JOB, *labels], registry=self._registry))
        return counter

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        self._by_job.append(gauge := Gauge(f"agent_{name}", meaning, [_JOB, *labels], registry=self._registry))
        return gauge

    def _add_job(self, job: str) -> None:
        """Counters start at 0, or `increase()` would miss a job's first failure."""
        if job not in self._jobs:
            self._jobs.add(job)
            for outcome in _OUTCOMES:
                self._files.labels(job, outcome)
            for outcome in ("done", "failed"):
                self._actions.labels(job, outcome)
            for counter in self._rows, self._rejects, self._loaded_bytes, self._pulled_bytes, self._errors, self._late:
                counter.labels(job)

    def _set_state(self, job: str, event: Event) -> None:
        if event.facts["state"] == "removed":
            self._jobs.remove(job)
            for metric in self._by_job:
                metric.remove_by_labels({_JOB: job})
            return
        for state in _STATES:
            self._state.labels(job, state).set(state == event.facts["state"])
        self._queued.labels(job).set(event.facts.get("queued") or 0)
        self._troubled.labels(job).set(event.facts.get("troubled") or 0)
