import copy
import io
import json
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import available_backends, bits, examples, linux_only, network, run_python, to_edit

import nunn
from nunn.models.model_file import VERSION

X, Y = examples()


def saved(net):
    net.save(stream := io.StringIO())
    return stream.getvalue()


def through_file(net):
    net.save("m.json")
    return nunn.load("m.json", backend=net.backend.name)


def through_stream(net):
    net.save(stream := io.BytesIO())
    return nunn.load(io.BytesIO(stream.getvalue()), backend=net.backend.name)


@pytest.mark.parametrize(
    "clone", [through_file, through_stream, copy.deepcopy, lambda n: pickle.loads(pickle.dumps(n))]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_five_and_five_epochs_give_the_bits_of_ten(clone, dtype, backend):
    whole, first = (network([5, 200, 90, 3], backend=backend, dtype=dtype) for _ in range(2))
    whole.fit(X, Y, epochs=10, schedule="cosine:epochs=10")
    first.fit(X, Y, epochs=5, schedule="cosine:epochs=10")
    second = clone(first)
    assert second.predict(X).tobytes() == first.predict(X).tobytes()
    second.fit(X, Y, epochs=5, schedule="cosine:epochs=10")
    assert second.backend.name == backend
    assert saved(second) == saved(whole) != saved(first)


def test_a_model_moves_between_backends(backend):
    net = network(backend=backend)
    net.fit(X, Y)
    others = [nunn.load(io.StringIO(saved(net)), backend=name) for name in available_backends()]
    outputs, losses = net.predict(X), net.fit(X, Y, epochs=2).loss
    for other in others:
        np.testing.assert_allclose(other.predict(X), outputs, atol=1e-6)
        assert other.fit(X, Y, epochs=2).loss == pytest.approx(losses, rel=1e-5)


def edited(**changes):
    return json.dumps({**to_edit(saved(network())), **changes})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: saved(network())[:-40], "cut short"),
        (lambda: "", "cut short"),
        (lambda: "[" * 100_000, "not JSON"),
        (lambda: '{"weights": []}', "not a model"),
        (lambda: edited(version=VERSION + 1), "upgrade nunn"),
        (lambda: edited(model="Transformer"), "unknown kind"),
        (lambda: edited(inputs=900_000), "does not hold"),
        (lambda: edited(steps=1), "moments"),
        (
            lambda: edited(plugins={"activation": {"softmax": "nunn-other"}}),
            "activation 'softmax': install the plugin nunn-other",
        ),
    ],
)
def test_a_bad_file_is_named_with_its_cause(content, message):
    Path("m.json").write_text(content())
    with pytest.raises(nunn.ModelFileError, match=f"m.json.*{message}"):
        nunn.load("m.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_still_loads(encoding):
    net = network()
    Path("m.json").write_text(saved(net), encoding=encoding, newline="\r\n")
    assert bits(nunn.load("m.json")) == bits(net)


def test_a_missing_file_is_also_the_builtin_error():
    with pytest.raises(FileNotFoundError, match=r"cannot read absent\.json"):
        nunn.load("absent.json")


def test_a_full_disk_leaves_the_old_model(monkeypatch):
    network().save("m.json")
    before = Path("m.json").read_bytes()

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(nunn.FileError, match="No space left"):
        network(seed=1).save("m.json")
    assert Path("m.json").read_bytes() == before
    assert [file.name for file in Path().iterdir()] == ["m.json"]


def test_a_kill_during_a_save_leaves_the_old_model():
    network().save("m.json")
    before = Path("m.json").read_bytes()
    run_python(
        "import nunn, os; os.fsync = lambda _: os._exit(0); nunn.MlpMatrixNN([9, "
        "9]).save('m.json'); 1 / 0"
    )
    assert Path("m.json").read_bytes() == before


@linux_only
def test_saving_keeps_a_link_and_the_permissions():
    Path("real.json").touch(0o600)
    Path("link.json").symlink_to("real.json")
    network().save("link.json")
    assert Path("link.json").is_symlink()
    assert Path("real.json").stat().st_mode & 0o777 == 0o600
    assert nunn.load("real.json").sizes == (5, 8, 3)


SAVED = Path(__file__).parent / "saved"
EXPECTED = json.loads((SAVED / "expected.json").read_text())
JUNK = st.sampled_from(
    [None, True, -1, 0, 2**70, 1.5, "", "x", "AAAA", [], [[]], [None], {}, {"name": 1}]
)


@pytest.mark.parametrize("file", sorted(SAVED.glob("v*.json")), ids=lambda file: file.stem)
def test_a_file_of_each_format_version_opens_whole(file):
    model = nunn.load(file)
    x, expected = EXPECTED[file.name]
    np.testing.assert_allclose(model.predict(x), expected, rtol=1e-5)
    before, after = to_edit(file.read_text()), to_edit(saved(model))
    if before["version"] < VERSION and before["model"] == "TableModel":  # it was migrated
        assert (after["networks"], after["notes"]) == (before["networks"], before["notes"])
        assert (nunn.load(io.StringIO(saved(model))).predict(x) == model.predict(x)).all()
        before.get("record", {}).get("past", {}).pop("traces", None)
        assert before["version"] == 1 or holds(after, before | {"version": VERSION})
    else:
        assert after == before | {"version": VERSION}


def holds(whole, part):
    """Whether a document has all of another, and perhaps more keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_saved_record_gives_its_scores_and_intervals():
    model = nunn.load(SAVED / "v2-record.json")
    low, high = model.predict_interval(EXPECTED["v2-record.json"][0], 0.5)
    np.testing.assert_allclose([*low, *high], [[-0.5576], [9.4791], [9.1394], [10.2561]], atol=1e-4)
    assert (model.scores["y"]["rows"], model.latest_scores["y"]["rows"]) == (30, 6)


def test_a_format_1_network_of_images_becomes_an_image_model():
    net = network([6, 3])
    net.notes["image_shape"] = [2, 3]
    model = nunn.load(io.StringIO(json.dumps(to_edit(saved(net)) | {"version": 1})))
    assert (type(model), model.image_shape, model.notes) == (nunn.ImageModel, (2, 3), net.notes)
    assert bits(model) == bits(net)


def test_format_1_reads_a_duration_as_the_count_that_it_learned():
    model = nunn.load(SAVED / "v1-table.json")
    row = {"colour": ["red"], "member": [True], "day": ["2022-01-01"]}
    as_duration = model.predict(row | {"size": np.array([100_000], "timedelta64[s]")})
    assert as_duration == model.predict(row | {"size": [100_000]})


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def assert_predicts_or_refuses(model, file):
    is_table = isinstance(model, nunn.TableModel)
    x = EXPECTED[file.name][0] if is_table else np.ones(model.inputs)
    width = len(model.schema.output_names()) if is_table else model.sizes[-1]
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            outputs = model.predict(x)
    except nunn.DataError:
        assert is_table  # whose columns may be others now
    else:
        assert outputs.shape[-1] == width
        assert not np.isnan(outputs).any()


@pytest.mark.parametrize("file", sorted(SAVED.glob("[vc]*.json")), ids=lambda file: file.stem)
@settings(max_examples=250)
@given(data=st.data())
def test_any_damage_gives_a_model_or_a_nunn_error(file, data):
    document = to_edit(file.read_text())
    parent, key = data.draw(st.sampled_from(list(places(document))))
    if data.draw(st.booleans()):
        parent[key] = data.draw(JUNK)
    else:
        del parent[key]
    try:
        model = nunn.load(io.StringIO(json.dumps(document)))
    except nunn.NunnError as error:
        assert "cannot load" in str(error)
    else:
        assert json.loads(saved(model))["format"] == "nunn"
        assert_predicts_or_refuses(model, file)
