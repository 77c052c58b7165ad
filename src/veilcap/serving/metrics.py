"""Prometheus metrics. No label comes from a client, so their number is bounded."""

import re

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from veilcap.ciphers import OPTICAL

_ROUTES = re.compile(
    f"/healthz|/metrics|/v1/(captions|cipher|{OPTICAL.name}|model|preview|session|"
    r"library(/search|/timeline|/folders|/views/\{id}|"
    r"/\{id}(/thumbnail|/picture|/caption|/history|/parts|/link|/original)?)?)"
)
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "veilcap_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "veilcap_request_seconds",
            "From a request's header to its answer, for those that succeed.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_size = Histogram(
            "veilcap_batch_size",
            "Photos captioned together.",
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=registry,
        )
        self.queue_length = Gauge(
            "veilcap_queue_length", "Uploads arriving, waiting or at work.", registry=registry
        )
        self.queue_limit = Gauge(
            "veilcap_queue_limit", "The most that it holds.", registry=registry
        )

    def count(self, path: str, status: int, seconds: float) -> None:
        route = re.sub(r"/(\d+|[0-9a-f]{32})(?=/|$)", "/{id}", path)
        route = route if _ROUTES.fullmatch(route) else "other"
        self._requests.labels(route, status).inc()
        if status == 200:  # quick refusals would make an overloaded server look fast
            self._seconds.labels(route).observe(seconds)
