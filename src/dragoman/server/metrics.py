"""What a server counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    """The metrics of one server, in a registry of their own. No label holds anything that a client chose."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.registry = registry
        self.requests = Counter(
            "dragoman_requests", "Requests that have ended.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram("dragoman_request_seconds", "The time to answer.", ["route"], registry=registry)
        self.queued = Gauge(
            "dragoman_queued_characters", "In the requests that wait for translating.", registry=registry
        )
        batch_sizes = [2**power for power in range(11)]
        self.batch_size = Histogram(
            "dragoman_batch_texts", "Texts translated at once.", buckets=batch_sizes, registry=registry
        )
