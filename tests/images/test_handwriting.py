import json
from pathlib import Path

import numpy as np
import pytest
from handwriting import drawn, encoded, on_a_page, photographed
from PIL import Image, ImageDraw, ImageOps
from support import bits, network

import nunn
from nunn.images.folders import SAMPLE, read_images
from nunn.images.handwriting import DigitReader


@pytest.fixture
def reader(digit_model):
    return DigitReader(nunn.load(digit_model))


@pytest.mark.slow
def test_photographs_are_read_nearly_as_well_as_clean_digits(reader):
    pixels, labels = (each[:300] for each in read_images(SAMPLE, "test"))
    random = np.random.default_rng(0)
    read = [reader.read(encoded(photographed(each, random), "JPEG")).prediction for each in pixels]
    clean = reader.model.classify(pixels.reshape(300, -1) / 255)
    assert np.mean(read == labels) >= np.mean(clean == labels) - 0.02


def on_paper(image, colour="#c8c4b8", size=(280, 280), at=(0, 0)):
    paper = Image.new("RGB", size, colour)
    paper.paste(image, at, image)
    return paper


def sideways(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(on_paper(image).rotate(90), "JPEG", exif=exif)


def shaded_with_dust(image):
    paper = on_paper(image, size=(700, 500), at=(380, 40))
    ImageDraw.Draw(paper).ellipse([40, 440, 46, 446], "black")
    return encoded(
        Image.fromarray((np.asarray(paper) * np.linspace(0.45, 1, 700)[:, None]).astype("u1"))
    )


@pytest.mark.parametrize(
    "save",
    [
        encoded,
        sideways,
        shaded_with_dust,
        lambda image: encoded(
            Image.merge("LA", [Image.new("L", image.size, 255), image.getchannel("A")])
        ),
        lambda image: encoded(ImageOps.invert(on_paper(image))),
        lambda image: encoded(on_paper(image).convert("P")),
        lambda image: encoded(on_paper(image).convert("CMYK"), "JPEG"),
        lambda image: encoded(
            Image.fromarray(np.asarray(on_paper(image).convert("L")).astype("u2") * 257)
        ),
        lambda image: encoded(on_paper(image).resize((24, 24))),
        lambda image: encoded(on_paper(image).resize((2400, 2400)), "JPEG"),
        lambda image: encoded(on_paper(image).crop(image.getbbox())),
        lambda image: encoded(
            Image.composite(
                *(Image.new("RGB", image.size, c) for c in ("#ff1400", "#009600")), image
            )
        ),
    ],
    ids=range(12),
)
@pytest.mark.parametrize("width", [3, 14, 30])
def test_images_as_people_make_them(save, width, reader):
    digits = [0, 2, 3, 4, 7]
    assert [reader.read(save(drawn(digit, width=width))).prediction for digit in digits] == digits


def test_strokes_along_the_edge_of_a_tight_crop(reader):
    image = Image.new("L", (70, 100), 255)
    bars = [(0, 6), (63, 6), (63, 40), (6, 62), (6, 93), (69, 93)]
    ImageDraw.Draw(image).line(bars, 0, 14, joint="curve")
    seen = reader.read(encoded(image)).seen
    rows = (seen[seen.any(axis=1)] > 128).sum(axis=1)
    assert min(rows[1], rows[-2]) >= 11


def test_a_blank_page_gives_no_digit(reader):
    random = np.random.default_rng(0)
    blanks = [
        Image.new("RGBA", (50, 50)),
        Image.new("L", (1, 1)),
        Image.new("RGB", (900, 2), "white"),
    ]
    blanks += [photographed(np.zeros((28, 28), np.uint8), random) for _ in range(20)]
    assert {reader.read(encoded(blank)).prediction for blank in blanks} == {None}


def share_read(reader, **page):
    pixels, labels = read_images(SAMPLE, "test")
    random = np.random.default_rng(0)
    photos = [encoded(on_a_page(each, random, **page), "JPEG") for each in pixels[:20]]
    return np.mean([reader.read(photo).prediction for photo in photos] == labels[:20])


@pytest.mark.slow
def test_lines_and_desks_cost_little_accuracy(reader):
    least = share_read(reader) - 0.06  # one picture
    assert share_read(reader, paper="ruled", tilt=20) >= least
    assert share_read(reader, paper="squared", tilt=20) >= least
    assert share_read(reader, desk=True) >= least


def ruled(spacing, width, colour, tilt=0, squared=False, margin=False):
    """A blank page of 200×200, cut from a larger one after it is tilted."""
    sheet = Image.new("RGB", (400, 400), "#e8e4d8")
    pen = ImageDraw.Draw(sheet)
    for place in range(190 % spacing, 400, spacing):
        pen.line([(0, place), (400, place)], colour, width)
        if squared:
            pen.line([(place, 0), (place, 400)], colour, width)
    if margin:
        pen.line([(135, 0), (135, 400)], "#e04040", 2)
    return sheet.rotate(tilt, Image.Resampling.BILINEAR).crop((100, 100, 300, 300))


PAGES = {
    "one black line": ruled(400, 5, "black"),
    "faint with a margin": ruled(30, 1, "#90b0e0", tilt=3, margin=True),
    "tilted": ruled(40, 3, "black", tilt=-18),
    "fine grid": ruled(10, 1, "#406090", tilt=7, squared=True),
}


def assert_same_shape(seen, expected, least=0.85):
    assert np.corrcoef(seen.ravel(), expected.ravel())[0, 1] > least


@pytest.mark.parametrize("name", PAGES)
def test_lines_go_and_the_digit_stays(name, reader):
    assert reader.read(encoded(PAGES[name], "JPEG")).prediction is None
    for digit in (1, 4, 7):
        strokes = drawn(digit, width=9, side=200)
        page = PAGES[name].copy()
        page.paste(strokes, mask=strokes)
        if digit == 4:
            page = ImageOps.invert(page)
        assert_same_shape(reader.read(encoded(page)).seen, reader.read(encoded(strokes)).seen)


def test_lines_that_stop_short_of_the_edges(reader):
    strokes = drawn(7, width=12, side=200)
    sheet = Image.new("RGB", (200, 200), "white")
    for row in (30, 100, 170):
        ImageDraw.Draw(sheet).line([(0, row), (200, row)], "black", 2)
    plain = on_paper(strokes, "white", sheet.size)
    sheet.paste(strokes, mask=strokes)
    seen, expected = (
        reader.read(encoded(page.rotate(12, expand=True, fillcolor="white"))).seen
        for page in (sheet, plain)
    )
    assert_same_shape(seen, expected)


@pytest.mark.parametrize("width", [4, 14])
@pytest.mark.parametrize("digit", [1, 2, 4, 5, 7])
def test_a_stroke_from_edge_to_edge_is_not_a_line(digit, width, reader):
    strokes = drawn(digit, width=width)
    cropped = on_paper(strokes).crop(strokes.getbbox())
    reading = reader.read(encoded(cropped))
    assert reading.prediction == digit
    # A cropped 1 leaves little paper to judge its width by.
    least = 0.75 if digit == 1 else 0.85
    assert_same_shape(reading.seen, reader.read(encoded(strokes)).seen, least)


@pytest.mark.parametrize(
    "corners",
    [
        [(30, 0), (200, 0), (200, 200), (12, 200)],
        [(25, 12), (190, 25), (178, 192), (10, 180)],
    ],
    ids=["one side", "all round"],
)
def test_the_desk_is_not_ink(corners, reader):
    sheet = Image.new("L", (200, 200))
    ImageDraw.Draw(sheet).polygon(corners, 255)
    photo = Image.composite(PAGES["tilted"], Image.new("RGB", sheet.size, "#403020"), sheet)
    assert reader.read(encoded(photo)).prediction is None
    strokes = drawn(7, width=9, side=200)
    photo.paste(strokes, mask=strokes)
    assert_same_shape(reader.read(encoded(photo)).seen, reader.read(encoded(strokes)).seen)


def test_the_command(digit_model, cli, monkeypatch):
    drawn(7).save("seven.png")
    Image.new("L", (99, 99), 200).save("blank.jpg")
    Path("cut.png").write_bytes(Path("seven.png").read_bytes()[:200])
    result = cli(
        "ocr",
        digit_model,
        "seven.png",
        "cut.png",
        "blank.jpg",
        "--json",
        "--save-input",
        "seen",
        status=1,
    )
    seven, blank = json.loads(result.out)
    assert (seven["file"], seven["prediction"], len(seven["outputs"]), blank["prediction"]) == (
        "seven.png",
        7,
        10,
        None,
    )
    assert "cut.png: it is not a whole PNG" in result.err
    seen = np.asarray(Image.open("seen/1-seven.png"))
    assert np.ptp(np.flatnonzero(seen.any(axis=1))) == 19
    assert np.average(np.arange(28), weights=seen.sum(axis=1)) == pytest.approx(14, abs=0.5)

    network([784, 10]).save("untrained.json")
    assert "(unsure)" in cli("ocr", "untrained.json", "seven.png").out
    network().save("small.json")
    assert "5 inputs, not the 784" in cli("ocr", "small.json", "seven.png", status=1).err
    monkeypatch.setattr("nunn.images.handwriting.MAX_IMAGE_PIXELS", 1000)
    assert "shrink or crop" in cli("ocr", digit_model, "seven.png", status=1).err


def test_augmentation_changes_each_epoch_and_is_repeatable():
    pixels, labels = (each[:300] for each in read_images(SAMPLE, "train"))
    still, moving = nunn.Augmented(pixels, shift=0, rotation=0, scale=0), nunn.Augmented(pixels)
    np.testing.assert_allclose(still[:], pixels.reshape(300, -1) / 255)
    first = moving[:]
    moving.begin_epoch(0, 1)
    assert (first != moving[:]).any(axis=1).all()
    whole, halves, plain = (network([784, 10]) for _ in range(3))
    whole.fit(moving, labels, epochs=2), halves.fit(moving, labels), halves.fit(moving, labels)
    plain.fit(still, labels, epochs=2)
    assert bits(whole) == bits(halves) != bits(plain)
