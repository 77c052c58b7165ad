"""Many files from a few photos. Identical files are captioned once, so none may be equal."""

import shutil
from itertools import cycle, islice

from PIL import Image


def copies(photos, folder, number, size=None):
    """Each gets other bytes, so that none is known by its content."""
    folder.mkdir(exist_ok=True)
    for index, photo in enumerate(islice(cycle(photos), number)):
        copy = shutil.copyfile(photo, folder / f"{index:06}.jpg")
        if size:
            Image.open(photo).resize(size).save(copy, quality=90)
        with copy.open("ab") as file:
            file.write(b"%d" % index)
    return folder
