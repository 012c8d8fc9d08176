import json
from pathlib import Path

import numpy as np
import pytest
from handwriting import drawn, encoded, photographed
from PIL import Image, ImageDraw, ImageOps
from support import bits, network

import nunn
from nunn.data.handwriting import DigitReader
from nunn.data.images import SAMPLE, read_images


@pytest.fixture
def reader(digit_model):
    return DigitReader(nunn.load(digit_model))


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
    monkeypatch.setattr("nunn.data.handwriting.MAX_IMAGE_PIXELS", 1000)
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
