"""The private mode: its cost beside stock SPU, and how often it gives the plain caption.

python benchmarks/private.py speed [--batch 4] [--no-stock]
python benchmarks/private.py agreement DATA [--photos 64]
"""

import argparse
import math
import pickle
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import jax
import jax.numpy as jnp
import numpy as np

from veilcap.media.decoding import read_photo
from veilcap.private.engine import compile_for
from veilcap.private.local import local_cluster
from veilcap.private.offer import Prepared
from veilcap.private.processes import prepare
from veilcap.private.shares import ONE, split
from veilcap.text.vocabulary import START

PHOTOS = sorted((Path(__file__).parents[1] / "examples" / "photos").glob("*.jpg"))
DELAY, BYTES_PER_SECOND = 0.010, 1e9 / 8


class Stock:
    """The same weights as one ordinary JAX function, which SPU compiles unchanged.

    It is spared the batch norms, the search's rules and the confidence, which all favours it.
    """

    def __init__(self, program, offer, batches):
        encoder, self.steps = program.encoder, offer.steps
        self.cells = math.ceil(offer.size / 32) ** 2
        self.weights = {**program.decoder.weights, "offset": np.float32(encoder.offset / ONE)}
        self.ring = encoder.ring
        self.stem = self._keep(encoder.stem[0])
        self.blocks = [
            (list(map(self._keep, path)), shortcut and self._keep(shortcut))
            for path, shortcut in encoder.blocks
        ]
        self.compiled = {}  # here, so that no request's time includes it
        for photos in batches:
            shares = split(np.zeros((photos, offer.size, offer.size, 3)))[:1]
            compile_for(self.compiled, self.caption, shares, self.weights)

    def _keep(self, layer):
        name = f"layer {len(self.weights)}"
        self.weights[name] = np.float32(layer.weights / ONE)
        self.weights[f"{name} bias"] = np.float32(layer.bias / ONE / self.ring.one)
        return name, layer.stride, layer.padding

    def __call__(self, engine, pixels):
        engine.compiled.update(self.compiled)
        engine.publish(self.weights)
        return engine.run(self.caption, pixels, public=True)[0]

    def caption(self, weights, pixels):
        tokens = self.decode(weights, self.encode(weights, pixels)).astype(float)
        return jnp.stack([tokens, jnp.ones_like(tokens)], axis=2)

    def encode(self, weights, pixels):
        def convolve(maps, name, stride, padding):
            shape, layout = ((stride, stride), [(padding, padding)] * 2), ("NHWC", "HWIO", "NHWC")
            maps = jax.lax.conv_general_dilated(
                maps, weights[name], *shape, dimension_numbers=layout
            )
            return maps + weights[f"{name} bias"]

        maps = jax.nn.relu(convolve(pixels + weights["offset"], *self.stem))
        window = (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
        maps = jax.lax.reduce_window(maps, -jnp.inf, jax.lax.max, *window)
        for (first, second), shortcut in self.blocks:
            around = convolve(maps, *shortcut) if shortcut else maps
            maps = jax.nn.relu(convolve(jax.nn.relu(convolve(maps, *first)), *second) + around)
        return maps.mean((1, 2)) * (self.cells * weights["feature_scale"])

    def decode(self, weights, features):
        photos, (count, width) = len(features), weights["embedding"].shape
        photo = jax.nn.relu(features @ weights["from_pooled"] + weights["pooled_bias"])
        terms = (photo @ weights["for_photo"]).reshape(photos, -1, 3 * width) + weights[
            "block_bias"
        ]
        window, tokens = jnp.zeros((photos, len(weights["for_words"]))), [jnp.full(photos, START)]
        for position in range(self.steps):
            word = jax.nn.one_hot(tokens[-1], count) @ weights["embedding"]
            window = jnp.concatenate([word, window[:, :-width]], axis=1)
            block = window @ weights["for_words"] + terms[:, min(position, terms.shape[1] - 1)]
            values, gates, residual = jnp.split(block, 3, axis=1)
            logits = (values * jax.nn.sigmoid(gates) + residual) @ weights["to_logits"]
            tokens.append(jnp.argmax(logits + weights["logit_bias"] + weights["never"], axis=1))
        return jnp.stack(tokens[1:], axis=1)


class SlowLinks:
    """Proxies on loopback that give each connection, each way, the delay and the rate."""

    def __init__(self):
        self.sizes = []

    def address_of(self, port):
        listener = socket.create_server(("127.0.0.1", 0))
        self._start(self._accept, listener, port)
        return f"127.0.0.1:{listener.getsockname()[1]}"

    def _start(self, target, *arguments):
        threading.Thread(target=target, args=arguments, daemon=True).start()

    def _accept(self, listener, port):
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for source, sink in (ends, ends[::-1]):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._start(self._take, source, in_flight := SimpleQueue())
                self._start(self._deliver, in_flight, sink)

    def _take(self, source, in_flight):
        sent = 0
        with suppress(OSError):
            while data := source.recv(2**18):
                sent = max(sent, time.perf_counter()) + len(data) / BYTES_PER_SECOND
                in_flight.put((sent + DELAY, data))
                self.sizes.append(len(data))
        in_flight.put(None)

    def _deliver(self, in_flight, sink):
        with suppress(OSError):
            for due, data in iter(in_flight.get, None):
                time.sleep(max(0, due - time.perf_counter()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def load_pixels(count, size):
    files = [PHOTOS[index % len(PHOTOS)] for index in range(count)]
    return np.stack([read_photo(file.read_bytes(), file.name, size) for file in files]) / 255


def measure(name, client, photos):
    """Prints a row for one request. Returns its seconds, its bytes and its captions."""
    pixels, began = load_pixels(photos, client.offer.size), time.perf_counter()
    captions, traffic = client.request(pixels)
    seconds, (messages, sizes) = time.perf_counter() - began, np.transpose(traffic)
    # Rounds: the messages on the busiest one-way link, as if each waited for the one before.
    added = messages.max() * DELAY + sizes.max() / BYTES_PER_SECOND
    print(
        f"| {name} | {photos} | {seconds:.1f} | {seconds / photos:.1f} | {sizes.sum() / 1e6:,.0f} "
        f"| {messages.sum():,} | {messages.max():,} | {added:.0f} |",
        flush=True,
    )
    return seconds, sizes.sum(), [text for text, _ in captions]


def speed(args):
    from machine import describe_machine

    print(describe_machine(), "\n")
    print(
        "| Way | Photos | s | s a photo | MB | Messages | Rounds | Slow link adds, s (estimate) |"
    )
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    _, offer = prepared = prepare(args.model)
    batches, ours, stock = sorted({1, args.batch}), {}, {}
    links = SlowLinks()
    with local_cluster(prepared) as client:
        for photos in batches:
            client.request(load_pixels(photos, offer.size))  # the servers compile
            ours[photos] = measure("veilcap", client, photos)
    with local_cluster(prepared, links.address_of) as client:
        client.request(load_pixels(1, offer.size))
        links.sizes.clear()
        slow, *_ = measure("veilcap, over slow links", client, 1)
    if not args.no_stock:
        baseline = Stock(pickle.loads(prepared.computation), offer, batches)
        with local_cluster(Prepared(pickle.dumps(baseline), offer)) as client:
            stock = {photos: measure("Stock SPU", client, photos) for photos in batches}
        answer = jax.jit(baseline.caption)(baseline.weights, load_pixels(1, offer.size))[0]
        print(f"\nStock on shares: {stock[1][2][0]}\nIn the clear: {offer.read(answer)[0]}")

    print(f"\n1 Gbit/s with 10 ms each way added {slow - ours[1][0]:.1f} s to one photo, measured.")
    print(f"On the wire, with TLS and the client's links: {sum(links.sizes) / 1e6:.0f} MB.")
    print(f"Between servers: {ours[1][1] / 1e6:.0f} MB a caption (target: at most 200).")
    for photos in stock:
        ratio = stock[photos][0] / ours[photos][0]
        print(f"{photos} photo(s): {ratio:.1f} times as fast as stock SPU (target: at least 2).")


def agreement(args):
    import veilcap
    from veilcap.datasets import read_dataset
    from veilcap.datasets.selection import take_split

    files = [x.source.path for x in take_split(read_dataset(args.data), "test")[: args.photos]]
    plain = veilcap.load(args.model, precision="fp32").caption(files, beam=1)
    with local_cluster(prepare(args.model)) as client:
        pairs = list(zip(plain, client.caption(files), strict=True))
    same = [(x, y) for x, y in pairs if y.error is None and x.caption == y.caption]
    for x, y in pairs:
        if (x, y) not in same:
            print(f"{x.file}\n  plain:   {x.caption}\n  private: {y.caption or y.error}")
    print(f"{len(same)} of {len(pairs)} captions are the same, word for word (target: 95%).")
    gap = max((abs(x.confidence - y.confidence) for x, y in same), default=np.nan)
    print(f"Their confidences differ by at most {gap:.4f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="private")
    commands = parser.add_subparsers(required=True)
    timing, agreeing = commands.add_parser("speed"), commands.add_parser("agreement")
    timing.add_argument("--batch", type=int, default=4, choices=range(1, 9))
    timing.add_argument("--no-stock", action="store_true")
    timing.set_defaults(run=speed)
    agreeing.add_argument("data")
    agreeing.add_argument("--photos", type=int, default=64, help="the test split's first")
    agreeing.set_defaults(run=agreement)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
