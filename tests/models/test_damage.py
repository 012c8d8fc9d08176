"""Model files that have changed since they were saved, and other programs' files."""

import gzip
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import bits, network, quick_model, table_of_shops

import nunn


@pytest.mark.parametrize("make", [network, lambda: quick_model(table_of_shops(60), "low")])
def test_no_flipped_bit_changes_a_model_in_silence(make):
    make().save(stream := io.BytesIO())
    sound = stream.getvalue()
    random = np.random.default_rng(0)
    for place, bit in random.integers([len(sound), 8], size=(200, 2)).tolist():
        damaged = bytearray(sound)
        damaged[place] ^= 1 << bit
        try:
            nunn.load(io.BytesIO(damaged)).save(again := io.BytesIO())
        except nunn.ModelFileError:
            continue
        assert again.getvalue() == sound  # as when a line end has become a carriage return


def test_layout_and_notes_may_change_and_the_checksum_may_go():
    (net := network(clip_norm=2.0)).save("m.json")
    document = json.loads(Path("m.json").read_text()) | {"notes": {"owner": "sales"}}
    text = json.dumps(document, indent="\t", sort_keys=True)
    assert ".0," in text  # which JavaScript would write without its point
    assert bits(nunn.load(io.StringIO(text.replace(".0,", ",")))) == bits(net)
    document["seed"] = 7
    with pytest.raises(nunn.ModelFileError, match=r'checksum shows.*delete its "checksum"'):
        nunn.load(io.StringIO(json.dumps(document)))
    del document["checksum"]
    assert nunn.load(io.StringIO(json.dumps(document))).seed == 7


def test_other_programs_files_are_named(cli):
    nunn.export(network(), "m.onnx")
    with zipfile.ZipFile("m.pt", "w") as archive:  # as torch.save starts one
        archive.writestr("m/data.pkl", pickle.dumps({}))
    Path("m.pkl").write_bytes(pickle.dumps({}))
    Path("m.gz").write_bytes(gzip.compress(b"{}"))
    for name, kind in [
        ("onnx", "an ONNX"),
        ("pt", "a PyTorch"),
        ("pkl", "a pickle"),
        ("gz", "gzip"),
    ]:
        assert kind in cli("inspect", f"m.{name}", status=1).err
