"""How well models read photographed and drawn digits: python ocr.py MNIST_FOLDER MODEL..."""

import sys
from pathlib import Path

import numpy as np

import nunn
from nunn.images.folders import read_images
from nunn.images.handwriting import DigitReader

sys.path.insert(0, str(Path(__file__).parent.parent))
from handwriting import drawn, encoded, on_a_page, photographed

COUNT = 1000
PAGE_COUNT = 500
PAGES = {
    "plain": {},
    "ruled": {"paper": "ruled", "tilt": 20},
    "squared": {"paper": "squared", "tilt": 20},
    "on a desk": {"desk": True},
}


def seen_in(reader, images, kind):
    """What the network is given, which is the same for every model."""
    return [reader.read(encoded(image, kind)).seen for image in images]


def main(folder, *files):
    pixels, labels = (each[:COUNT] for each in read_images(Path(folder), "test"))
    readers = [DigitReader(nunn.load(file)) for file in files]
    random = np.random.default_rng(0)
    columns = {"clean": pixels}
    photos = (photographed(each, random) for each in pixels)
    columns["photographed"] = seen_in(readers[0], photos, "JPEG")
    strokes = (drawn(digit, random) for digit in labels)
    columns["pad strokes"] = seen_in(readers[0], strokes, "PNG")
    for name, options in PAGES.items():
        random = np.random.default_rng(1)
        pages = (on_a_page(each, random, **options) for each in pixels[:PAGE_COUNT])
        columns[name] = seen_in(readers[0], pages, "JPEG")
    for file, reader in zip(files, readers, strict=True):
        print(file)
        for name, inputs in columns.items():
            wanted = labels[: len(inputs)]
            right = [
                seen is not None and reader.model.classify(seen.reshape(1, -1) / 255)[0] == label
                for seen, label in zip(inputs, wanted, strict=True)
            ]
            ones = np.mean(right, where=wanted == 1)
            sevens = np.mean(right, where=wanted == 7)
            print(f"  {name}: {np.mean(right):.1%} (1: {ones:.1%}, 7: {sevens:.1%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
