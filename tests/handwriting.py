"""Imitations of how people photograph and draw digits."""

import io

import numpy as np
from PIL import Image, ImageDraw


def _arc(x, y, rx, ry, start, end):
    angles = np.radians(np.linspace(start, end, 14))
    return list(zip(x + rx * np.cos(angles), y + ry * np.sin(angles), strict=True))


# Synthetic pen strokes in a unit square, with y downwards. They are not anyone's handwriting.
STROKES = {
    0: [_arc(0.5, 0.5, 0.3, 0.5, 0, 360)],
    1: [[(0.55, 0), (0.47, 1)]],
    2: [[*_arc(0.48, 0.27, 0.28, 0.27, 190, 400), (0.17, 1), (0.87, 0.98)]],
    3: [_arc(0.45, 0.24, 0.28, 0.24, 210, 450) + _arc(0.45, 0.74, 0.32, 0.26, 270, 510)],
    4: [[(0.28, 0), (0.14, 0.58), (0.86, 0.55)], [(0.7, 0.04), (0.66, 1)]],
    5: [[(0.82, 0), (0.3, 0.02), *_arc(0.46, 0.7, 0.32, 0.3, 230, 505)]],
    6: [[(0.68, 0), (0.4, 0.22), *_arc(0.5, 0.74, 0.28, 0.26, 190, -170)]],
    7: [[(0.14, 0.03), (0.84, 0), (0.42, 1)]],
    8: [_arc(0.5, 0.23, 0.23, 0.23, 0, 360), _arc(0.5, 0.73, 0.28, 0.27, 0, 360)],
    9: [[*_arc(0.47, 0.25, 0.27, 0.25, 0, -360), (0.66, 1)]],
}


def encoded(image, kind="PNG", **options):
    image.save(stream := io.BytesIO(), kind, **options)
    stream.seek(0)
    return stream


def drawn(digit, random=None, width=20, side=280):
    """Black strokes on a transparent square, as the pad sends them. `random` wobbles them."""
    image, shape, wobble = Image.new("RGBA", (side, side)), np.eye(2) * 0.6, np.zeros((2, 2))
    if random:
        shape = (np.eye(2) + random.normal(0, 0.13, (2, 2))) * random.uniform(0.4, 0.65)
        wobble = random.normal(0, 0.04, (2, 2))
    for stroke in STROKES[digit]:
        points = np.array(stroke) - 0.5
        points = ((points + np.sin(6 * points) @ wobble) @ shape + 0.5) * side
        ImageDraw.Draw(image).line(list(map(tuple, points)), "black", width, joint="curve")
    return image


def photographed(pixels, random):
    """An MNIST digit enlarged, off-centre, on uneven, grainy paper, and mostly inverted."""
    side = int(28 * random.uniform(2, 9))
    height, width = (side * random.uniform(1.1, 2.2, 2)).astype(int)
    ink = Image.new("L", (width, height))
    corner = int(random.integers(width - side)), int(random.integers(height - side))
    ink.paste(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC), corner)
    light = np.add.outer(*(np.linspace(0, random.uniform(-0.15, 0.15), n) for n in (height, width)))
    page = (random.uniform(0.65, 0.85) + light) * (
        1 - random.uniform(0.6, 0.95) * np.asarray(ink) / 255
    )
    page = (page if random.random() < 0.8 else 1 - page) + random.normal(0, 0.04, page.shape)
    return Image.fromarray((255 * page.clip(0, 1)).astype(np.uint8))
