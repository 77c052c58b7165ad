"""A cipher written outside veilcap: roll each row and column, then add a key stream. Not secure."""

import hashlib

import numpy as np


def draw(key, label, count):
    """From a hash, since NumPy's generators may change their streams between releases."""
    return np.frombuffer(hashlib.shake_256(key + label).digest(2 * count), "<u2").astype(int)


def schedule(key, shape):
    """Each pixel's source, and the stream."""
    height, width, _ = shape
    rows, columns = np.indices((height, width))
    rows = (rows + draw(key, b"down", width)[columns]) % height
    columns = (columns + draw(key, b"across", height)[rows]) % width
    stream = draw(key, b"stream", np.prod(shape)).reshape(shape)
    return (rows, columns), stream.astype(np.uint8)


def encrypt(pixels, key):
    source, stream = schedule(key, pixels.shape)
    return pixels[source] + stream  # modulo 256


def decrypt(array, key):
    source, stream = schedule(key, array.shape)
    pixels = np.empty_like(array)
    pixels[source] = array - stream
    return pixels
