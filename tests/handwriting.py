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


def _ruling(shape, random, pen, size, squared, tilt):
    """How much of each pixel the lines cover, and how much a margin does."""
    rows, columns = np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2
    lean = random.uniform(-0.08, 0.08, 2) / max(shape)
    distance = 1 + lean[0] * rows + lean[1] * columns  # from the camera
    angle = np.radians(random.uniform(-tilt, tilt))
    down = (rows * np.cos(angle) - columns * np.sin(angle)) / distance
    across = (columns * np.cos(angle) + rows * np.sin(angle)) / distance
    width = max(1, 0.8 * pen ** random.random())
    spacing = max(4 * width + 2, size * 2 ** random.uniform(-2.7, 1))

    def cover(gaps):
        return np.clip(width / 2 + 0.5 - np.abs(gaps), 0, 1)

    def repeated(places):
        return cover((places + random.uniform(0, spacing)) % spacing - spacing / 2)

    lines = repeated(down)
    if squared:
        return np.maximum(lines, repeated(across)), np.zeros(shape)
    has_margin = random.random() < 0.3
    return lines, has_margin * cover(across + random.uniform(0.15, 0.45) * shape[1])


def _desk(shape, random, gaps):
    """Which pixels show a desk, on one to four sides, within `gaps` of the picture's edges."""
    desk = np.zeros(shape, bool)
    slope = random.uniform(-0.2, 0.2)
    for turns in random.permutation(4)[: random.integers(1, 5)]:
        side = np.rot90(desk, turns)
        rows, columns = np.indices(side.shape)
        rises = slope * columns
        side |= rows < rises - rises.max() + random.uniform(0.3, 0.9) * gaps[turns]
    return desk


def on_a_page(pixels, random, paper="plain", tilt=3, desk=False, cropped=False):
    """An MNIST digit in a colour photograph of plain, ruled or squared paper.

    The lines run from faint blue to the colour of the ink, and from a pixel wide to nearly the
    pen's width. One seed gives the same digit, light and grain on every kind of paper.
    """
    random, ruling_random, desk_random = random.spawn(3)
    side = int(28 * random.uniform(2, 9))
    height, width = (side * random.uniform(1.1, 2.2, 2)).astype(int)
    left = int(random.integers(width - side))
    top = int(random.integers(height - side))
    sheet = Image.new("L", (width, height))
    sheet.paste(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC), (left, top))
    if cropped:
        sheet = sheet.crop(sheet.point(lambda value: value > 100).getbbox())
    ink = np.asarray(sheet) / 255
    ink_colour = np.full(3, random.uniform(0.05, 0.4))
    colours = np.ones((*ink.shape, 3))

    def paint(cover, colour):
        np.minimum(colours, 1 - cover[..., None] * (1 - np.asarray(colour)), out=colours)

    paint(ink, ink_colour)
    if paper != "plain":
        squared = paper == "squared"
        lines, margin = _ruling(ink.shape, ruling_random, side / 12, 0.7 * side, squared, tilt)
        strength = min(1, ruling_random.uniform(0, 1.25))
        paint(lines, strength * ink_colour + (1 - strength) * np.array([0.8, 0.88, 1]))
        paint(margin, [0.95, 0.35, 0.35])
    if desk:
        gaps = np.array([top, width - left - side, height - top - side, left]) + side / 8
        wood = desk_random.uniform(0.05, 0.45) + desk_random.normal(0, 0.03, (height, 1, 1))
        colours = np.where(_desk(ink.shape, desk_random, gaps)[..., None], wood, colours)
    ramps = [np.linspace(0, random.uniform(-0.15, 0.15), length) for length in ink.shape]
    colours *= (random.uniform(0.65, 0.85) + np.add.outer(*ramps))[..., None]
    if random.random() < 0.2:
        colours = 1 - colours
    colours += random.normal(0, random.uniform(0.005, 0.04), (*ink.shape, 1))
    return Image.fromarray((255 * colours.clip(0, 1)).astype(np.uint8))
