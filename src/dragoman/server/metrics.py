"""What a server counts, for Prometheus. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "dragoman_requests", "Requests that have ended.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram("dragoman_request_seconds", "The time to answer.", ["route"], registry=registry)
        self.queued = Gauge(
            "dragoman_queued_characters", "In the requests that wait for translating.", registry=registry
        )
        sizes = [2**power for power in range(11)]
        self.batch_size = Histogram(
            "dragoman_batch_texts", "Texts translated at once.", buckets=sizes, registry=registry
        )
