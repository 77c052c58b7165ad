"""Files with metadata."""

import struct
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image
from programs import program

PIXELS = np.full((64, 64, 3), 99, np.uint8)


def exiftool(*arguments):
    return subprocess.check_output([program("exiftool"), *map(str, arguments)], text=True)


def photo(folder, suffix, fields):
    file = folder / f"a.{suffix}"
    if suffix == "heic":
        pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(PIXELS)).save(file)
    elif suffix == "jxl":
        encode = pytest.importorskip("imagecodecs").jpegxl_encode
        file.write_bytes(encode(PIXELS, usecontainer=True, effort=1))
    elif suffix == "dng":  # which Pillow cannot open
        version = [(50706, "B", 4, (1, 4, 0, 0))]
        sensor = PIXELS[..., 0].astype("u2")
        tifffile.imwrite(file, sensor, photometric="cfa", extratags=version, metadata=None)
    else:
        Image.fromarray(PIXELS).save(file)
    exiftool("-q", "-m", "-overwrite_original", *(f"-{x}" for x in fields), file)
    return file.read_bytes()


def box(kind, content):
    return struct.pack(">I", len(content) + 8) + kind + content


def xmp_packet(content):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmlns:xmp="http://ns.adobe.com/xap/1.0/" '
        f'xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/">{content}'
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()
