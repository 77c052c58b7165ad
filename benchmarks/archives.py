"""What a whole archive costs beside plain captioning: saved progress, sidecars, and a slow store.

python benchmarks/archives.py PHOTOS [--count 400]
"""

import argparse
import io
import shutil
import tempfile
import threading
import time
import tracemalloc
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from machine import describe_machine

from veilcap.jobs.contract import Captioning, Policy
from veilcap.jobs.one_file import CaptionFile, CaptionStream
from veilcap.jobs.sidecars import Sidecars
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.models.names import open_model
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.metadata import OwnWordsStep
from veilcap.steps.outcomes import CaptionResult, Outcome
from veilcap.storage.finding import find_sources

LATENCY = 0.05  # seconds, about that of a distant object store
TARGET = 0.8  # of the plain speed


class SlowHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        time.sleep(LATENCY)
        super().do_GET()

    def log_message(self, *_):
        pass


def speeds(folder: Path, scratch: Path, rounds: int) -> dict[str, float]:
    config, policy = CaptionConfig(open_model("fast")), Policy(overwrite=True)
    runner = CaptionRunner(config, further=[OwnWordsStep()])  # which sidecars need
    work = Captioning(runner.run, config.settings() | {"format": "jsonl"})
    local = find_sources([folder], PHOTO_SUFFIXES)
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SlowHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    urls = [f"http://127.0.0.1:{server.server_port}/{source.name}" for source in local]
    remote = find_sources(urls, PHOTO_SUFFIXES)

    ways = {
        "standard output": lambda: CaptionStream(local, io.StringIO(), policy),
        "a file, with progress saved": lambda: CaptionFile(local, scratch / "out", policy),
        "XMP sidecars": lambda: Sidecars(local, scratch / f"xmp-{time.time_ns()}", policy, False),
        f"from a server {LATENCY * 1000:.0f} ms away": lambda: CaptionStream(
            remote, io.StringIO(), policy
        ),
    }
    best = dict.fromkeys(ways, 0.0)
    for _ in range(rounds):
        for name, way in ways.items():
            start = time.perf_counter()
            written = way().run(work).written
            assert written == len(local)
            best[name] = max(best[name], written / (time.perf_counter() - start))
    return best


def bytes_per_input(scratch: Path, count: int) -> float:
    """The peak of a job's own records, from listing to output. No model runs."""
    for index in range(count):
        file = scratch / "many" / f"{index // 1000:04}" / f"IMG_{index:08}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()

    def run(items):
        for item in items:
            caption = CaptionResult("A dog runs through the grass with a ball", 0.5)
            yield Outcome(item.name, {"caption": caption}, digest=item.content.digest())

    tracemalloc.start()
    sources = find_sources([scratch / "many"], PHOTO_SUFFIXES)
    job = CaptionFile(sources, scratch / "many.jsonl", Policy(resume=True))
    job.run(Captioning(run, {"format": "jsonl", "model": "fast-1"}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        print(f"Memory for each input: {bytes_per_input(scratch, 10_000):,.0f} bytes")
        (scratch / "photos").mkdir()
        sources = find_sources([options.photos], PHOTO_SUFFIXES)[: options.count]
        for index, source in enumerate(sources):
            shutil.copy(source.path, scratch / "photos" / f"{index}{source.path.suffix}")
        found = speeds(scratch / "photos", scratch, options.rounds)
    for way, speed in found.items():
        ratio = speed / found["standard output"]
        verdict = "" if ratio >= TARGET else f", below the target of {TARGET}"
        print(f"{way}: {speed:.1f} photos a second, {ratio:.2f} of plain{verdict}")


if __name__ == "__main__":
    main()
