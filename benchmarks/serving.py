"""The service under load on loopback, beside the command line in the same run.

    python benchmarks/serving.py PHOTO_FOLDER [--model M]... [--seconds 10]

The first 100 JPEG files of the folder are used. Needs Linux for the memory.
The two sides take turns, and each one's best round counts. Exits 1 if a target is missed.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from distinct import copies
from machine import describe_machine

VEILCAP = [sys.executable, "-m", "veilcap"]
PHOTOS, CLIENTS, OVERLOAD, ROUNDS, PATIENCE = 100, 16, 10, 2, 60


class Answer(NamedTuple):
    photo: int
    status: int  # 0 if none came
    seconds: float
    body: bytes = b""


class Load:
    """A bare HTTP client, since it shares the cores with the server."""

    def __init__(self, port, photos):
        header = b"POST /v1/captions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        self.requests = [header % len(data) + data for data in map(Path.read_bytes, photos)]
        self.port, self.idle, self.turns = port, [], count()

    async def exchange(self, request):
        connection = self.idle.pop() if self.idle else None
        reader, writer = connection or await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        self.idle.append((reader, writer))
        return int(head[9:12]), body

    async def post(self, due):
        """Latency counts from when a request was due, so that a late start cannot hide any."""
        photo = next(self.turns) % len(self.requests)
        try:
            async with asyncio.timeout(PATIENCE):
                status, body = await self.exchange(self.requests[photo])
        except (OSError, EOFError):
            status, body = 0, b""
        return Answer(photo, status, time.perf_counter() - due, body)

    async def steady(self, clients, seconds):
        """Each client sends its next photo when it has the last one's answer."""
        answers, end = [], time.perf_counter() + seconds

        async def client():
            while (now := time.perf_counter()) < end:
                answers.append(await self.post(now))

        await asyncio.gather(*(client() for _ in range(clients)))
        return answers

    async def flood(self, rate, seconds, memory):
        """Requests come at `rate`, whatever the server does."""
        tasks, began = [], time.perf_counter()
        for index in range(round(rate * seconds)):
            due = began + index / rate
            if (wait := due - time.perf_counter()) > 0:
                await asyncio.sleep(max(wait, 0.005))
            tasks.append(asyncio.create_task(self.post(due)))
            if index % max(1, round(rate / 10)) == 0:
                memory()
        return await asyncio.gather(*tasks)

    def run(self, work):
        """The answers, and how many captions came in a second."""

        async def then_close():
            answers = await work
            while self.idle:
                self.idle.pop()[1].close()
            return answers

        began = time.perf_counter()
        answers = asyncio.run(then_close())
        return answers, sum(x.status == 200 for x in answers) / (time.perf_counter() - began)


@contextmanager
def serving(model):
    command = [*VEILCAP, "serve", "--model", model, "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if name != "VEILCAP_TOKEN"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            while not (line := server.stderr.readline()).startswith("Serving on"):
                print(line or sys.exit("the server did not start"), end="", file=sys.stderr)
            yield server, int(line.rpartition(":")[2])
        finally:
            server.terminate()


def command_line(model, photos, number):
    """The seconds that a job of `number` photos takes, and its captions."""
    with tempfile.TemporaryDirectory() as scratch:
        copies(photos, Path(scratch), number)
        command = [*VEILCAP, "caption", scratch, "--model", model, "--format", "jsonl"]
        began = time.perf_counter()
        lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
        return time.perf_counter() - began, [json.loads(line)["caption"] for line in lines]


def resident_megabytes(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def latency(answers, status=200):
    if not (seconds := [answer.seconds for answer in answers if answer.status == status]):
        return "none"
    return " / ".join(f"{1000 * value:,.0f}" for value in np.percentile(seconds, [50, 99])) + " ms"


def measure(model, photos, seconds):
    """Rows of (measure, figure, target, whether it is met)."""
    with serving(model) as (server, port):
        load, rounds, their_rates, memory = Load(port, photos), [], [], []
        _, rate = load.run(load.steady(CLIENTS, seconds / 5))  # also warms it up
        alone, _ = load.run(load.steady(1, seconds / 3))
        # Start-up is left out of the command line's time, which makes it the harder to match.
        start_up = min(command_line(model, photos, 1)[0] for _ in range(ROUNDS))
        for _ in range(ROUNDS):
            elapsed, captions = command_line(model, photos, max(CLIENTS, round(rate * seconds)))
            their_rates.append((len(captions) - 1) / (elapsed - start_up))
            rounds.append(load.run(load.steady(CLIENTS, seconds)))
        (steady, rate), their_rate = max(rounds, key=lambda x: x[1]), max(their_rates)
        flood, flood_rate = load.run(
            load.flood(
                OVERLOAD * rate, 3 * seconds, lambda: memory.append(resident_megabytes(server))
            )
        )

    ratio = rate / their_rate
    yield "Command line", f"{their_rate:.1f} photos/s", "", True
    yield f"{CLIENTS} clients", f"{rate:.1f} photos/s", "", True
    yield "Their ratio", f"{ratio:.2f}", "≥ 0.8", ratio >= 0.8
    yield "Median / 99th percentile, one client", latency(alone), "", True
    yield f"The same, {CLIENTS} clients", latency(steady), "", True

    statuses = [answer.status for answer in flood]
    done, refused = statuses.count(200), statuses.count(503)
    lost = sum(x.status != 200 for x in alone + steady) + len(flood) - done - refused
    yield "Overload: sent / captioned / 503", f"{len(flood):,} / {done:,} / {refused:,}", "", True
    yield "Overload: still captioned", f"{flood_rate:.1f} photos/s", "", True
    yield "Overload: latency of a caption", latency(flood), "", True
    yield "Overload: latency of a 503", latency(flood, 503), "", True
    # In the first third the queue fills, and batches grow to their full size.
    first, middle, last = (max(third) for third in np.array_split(memory, 3))
    figure, flat = f"{first:.0f} / {middle:.0f} / {last:.0f} MB", last <= 1.05 * middle
    yield "Overload: peak memory in each third", figure, "last ≤ 1.05 of middle", flat
    yield "Answers lost", f"{lost}", "0", not lost
    same = [
        json.loads(answer.body)["caption"] == captions[answer.photo]
        for answer in steady + flood
        if answer.status == 200 and answer.photo < len(captions)
    ]
    yield "Captions unlike the command line's", f"{same.count(False)}", "0", all(same)
    yield "Exit code after SIGTERM", f"{server.returncode}", "0", server.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--model", action="append", help="balanced and fast, if left out")
    parser.add_argument("--seconds", type=float, default=10, help="of a round; overload takes 3")
    args = parser.parse_args()
    if not (photos := sorted(args.photos.rglob("*.jpg"))[:PHOTOS]):
        parser.error(f"{args.photos}: holds no .jpg file")
    models, missed = args.model or ["balanced", "fast"], False
    columns = [list(measure(model, photos, args.seconds)) for model in models]
    size = np.mean([photo.stat().st_size for photo in photos]) / 1000
    print(f"{describe_machine()}; {len(photos)} photos of {size:.0f} kB on average\n")
    print(f"| Measure | {' | '.join(f'`{model}`' for model in models)} | Target |")
    print(f"| --- |{' ---: |' * (len(models) + 1)}")
    for cells in zip(*columns, strict=True):
        labels, figures, targets, met = zip(*cells, strict=True)
        missed |= not all(met)
        print(f"| {labels[0]} | {' | '.join(figures)} | {targets[0]} |")
    sys.exit(missed)


if __name__ == "__main__":
    main()
