"""How well models read photographed and drawn digits: python ocr.py MNIST_FOLDER MODEL..."""

import sys
from pathlib import Path

import numpy as np

import nunn
from nunn.data.handwriting import DigitReader
from nunn.data.images import read_images

sys.path.insert(0, str(Path(__file__).parent.parent))
from handwriting import drawn, encoded, photographed

COUNT = 1000


def main(folder, *files):
    pixels, labels = (each[:COUNT] for each in read_images(Path(folder), "test"))
    for file in files:
        reader, random = DigitReader(nunn.load(file)), np.random.default_rng(0)
        clean = reader.model.classify(pixels.reshape(COUNT, -1) / 255)
        photos = [reader.read(encoded(photographed(p, random), "JPEG")).prediction for p in pixels]
        strokes = [reader.read(encoded(drawn(digit, random))).prediction for digit in labels]
        shares = [np.mean(np.equal(found, labels)) for found in (clean, photos, strokes)]
        print("{}: clean {:.1%}, photographed {:.1%}, pad strokes {:.1%}".format(file, *shares))


if __name__ == "__main__":
    main(*sys.argv[1:])
