"""How many known pairs break each built-in cipher, and what repair gives back.

    python benchmarks/ciphers.py PHOTO_FOLDER

It takes the folder's first 48 JPEG files. Exits 1 if a target is missed.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from machine import describe_machine

from veilcap.audit.learning import learn_lens
from veilcap.audit.measures import psnr
from veilcap.audit.pairs import learn_from_pairs
from veilcap.ciphers.damage import Damage
from veilcap.ciphers.drpe import Ciphertext, decrypt, encrypt
from veilcap.ciphers.research.built_in import BUILT_IN
from veilcap.media.decoding import as_pixels
from veilcap.studies.plan import PUBLIC_KEY

COUNTS, TRIALS = (2, 3, 4, 5, 6, 8, 16), 10
DAMAGES = [Damage(x) for x in (0.2, 0.4, 0.6, 0.8)] + [Damage(noise=x) for x in (0.25, 1.0)]


def values_right(cipher, count, photos, trial):
    draw = np.random.default_rng(trial)
    key, photos = draw.bytes(32), draw.permutation(photos)
    sealed = np.array([cipher.encrypt(photo, key) for photo in photos])
    attack = learn_from_pairs(photos[:count], sealed[:count])
    return 100 * np.mean([attack(x) for x in sealed[16:]] == photos[16:])


def known_pairs(files):
    photos = [as_pixels(file, 96) for file in files]
    print(f"| Known pairs | {' | '.join(map(str, COUNTS))} |\n| --- |{' ---: |' * len(COUNTS)}")
    for name, cipher in BUILT_IN.items():
        row = [np.mean([values_right(cipher, n, photos, x) for x in range(TRIALS)]) for n in COUNTS]
        print(f"| `{name}` | {' | '.join(f'{x:.1f}' for x in row)} |")
        yield row[-1] > 90


def repair(files):
    photos = [as_pixels(file, 256) for file in files[:8]]
    lens = learn_lens([encrypt(file, PUBLIC_KEY) for file in files[-16:]])
    print("\n| Damage | Decrypted, dB | Repaired | Through a lens | Processor seconds |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for damage in DAMAGES:
        rows = []
        for number, photo in enumerate(photos):
            field = damage.apply(encrypt(photo, PUBLIC_KEY).field, bytes([number]))
            damaged = Ciphertext(field, PUBLIC_KEY.id, PUBLIC_KEY.transform)
            plain, through = decrypt(damaged, PUBLIC_KEY), decrypt(damaged, lens, repair=True)
            began = time.process_time()
            repaired = decrypt(damaged, PUBLIC_KEY, repair=True)
            seconds = time.process_time() - began
            rows.append([*(psnr(x, photo) for x in (plain, repaired, through)), seconds])
        label = f"{damage.pixel_loss:.0%} lost" if damage.pixel_loss else f"Noise {damage.noise:g}"
        print(f"| {label} | {' | '.join(f'{x:.1f}' for x in np.mean(rows, axis=0))} |")
        yield np.mean(rows, axis=0)[-1] < 2


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    files = sorted(parser.parse_args().photos.rglob("*.jpg"))[:48]
    print(describe_machine(), end="\n\n")
    sys.exit(not all([*known_pairs(files), *repair(files)]))


if __name__ == "__main__":
    main()
