import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import idx_bytes

import nunn
from nunn.images import mnist
from nunn.images.folders import read_images
from nunn.images.idx import read_idx

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
GOOD = idx_bytes(PIXELS)


@pytest.mark.parametrize(
    "name", ["train-{}-ubyte", "train-{}-ubyte.gz", "TRAIN_{}-ubyte.bin", "{}"]
)
@pytest.mark.parametrize("joint", ["-", "."])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_raw_or_gzipped_under_any_name(name, joint, pack, tmp_path):
    Path(name.format(f"images{joint}idx3")).write_bytes(pack(GOOD))
    Path(name.format(f"labels{joint}idx1")).write_bytes(pack(idx_bytes(np.int32([-1, 300]))))
    Path("._train-images-idx3-ubyte").write_text("a resource fork")
    pixels, labels = read_images(tmp_path, "train")
    assert (pixels.tolist(), labels.tolist()) == (PIXELS.tolist(), [-1, 300])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n<!DOCTYPE html>", "HTML page"),
        (b"", "empty"),
        (b"PK\3\4", "not an IDX file"),
        (GOOD[:9], "inside its header"),
        (GOOD[:-1], "23 of the 24 bytes"),
        (GOOD + b"\0", "more than the 24 bytes"),
        (gzip.compress(GOOD)[:-9], "gzip data is cut short"),
        (b"\0\0\x08\x09", "9 dimensions"),
        (b"\0\0\x08\x02" + b"\xff" * 8, "over the limit"),
        (b"\0\0\x08\x01\xf0\0\0\0", "cut short, with 0 of"),
        (GOOD, "2 images but .* 120 labels"),
        (idx_bytes(np.zeros(120, np.uint8)), "not images"),
    ],
    ids=range(12),
)
def test_a_wrong_file_is_named_with_its_cause(content, cause, images):
    (images / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(nunn.DataError, match=f"train-images-idx3-ubyte.gz.*{cause}"):
        read_images(images, "train")


def test_a_gzipped_copy_is_no_ambiguity_but_a_second_set_is(images):
    zipped = images / "train-images-idx3-ubyte.gz"
    zipped.with_suffix("").write_bytes(gzip.decompress(zipped.read_bytes()))
    assert len(read_images(images, "train").labels) == 120
    (images / "letters-train-images-idx3-ubyte").touch()
    with pytest.raises(nunn.DataError, match="several train images"):
        read_images(images, "train")


@settings(max_examples=300)
@given(
    st.sampled_from([GOOD, gzip.compress(GOOD)]),
    st.integers(0, 45),
    st.binary(max_size=3),
    st.integers(0, 3),
)
def test_any_damage_gives_an_array_or_a_nunn_error(content, at, junk, removed):
    Path("file").write_bytes(content[:at] + junk + content[at + removed :])
    try:
        assert read_idx(Path("file")).size
    except nunn.DataError as error:
        assert "cannot read file" in str(error)


@pytest.fixture
def mirror(images, monkeypatch):
    """Serves small stand-ins for the four files on loopback, and lists the requests."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    for file in images.glob("*labels*"):
        file.rename(f"{file}.gz")
    sums = {name: hashlib.md5((images / name).read_bytes()).hexdigest() for name in mnist.MD5}
    monkeypatch.setattr(mnist, "MD5", sums)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=images)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("NUNN_MNIST_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        server.shutdown()


def test_mnist_is_downloaded_once_and_a_damaged_file_again(mirror, cli):
    cli("train", "mnist", "--epochs", 1)
    cli("evaluate", "model.json", "mnist")
    assert len(mirror) == 4
    Path("cache/mnist/t10k-labels-idx1-ubyte.gz").write_text("damaged")
    cli("evaluate", "model.json", "mnist")
    assert len(mirror) == 5


def test_a_download_with_a_wrong_checksum_is_not_kept(mirror, images, cli):
    (images / "train-images-idx3-ubyte.gz").write_text("<html>")
    assert "wrong checksum" in cli("train", "mnist", status=1).err
    assert not list(Path("cache/mnist").iterdir())
