"""What differs between operating systems. `.ci/check-windows` runs these on Windows too."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import network, quick_model, write_table

import nunn
from nunn.pages.server import PageServer


def test_a_pipe_gets_utf8_whatever_the_code_page():
    table = write_table("t.csv", {"größe": [1, 2] * 9, "y": ["猫", "two\nlines"] * 9})
    quick_model(table, epochs=50).save("猫.json")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}

    def run(*arguments):
        command = [sys.executable, "-m", "nunn", *arguments]
        done = subprocess.run(command, env=environment, input=b"", capture_output=True)
        return (done.stdout + done.stderr).decode()

    assert "\n猫," in run("predict", "猫.json", "t.csv")
    assert '\n"two\nlines",' in run("predict", "猫.json", "t.csv")
    assert "größe" in run("inspect", "猫.json")
    assert "犬.json" in run("inspect", "犬.json")


@pytest.fixture
def reader(monkeypatch):
    """An open file, which cannot be replaced until it is closed, as on Windows."""
    Path("m.json").write_text("precious")
    with Path("m.json").open() as stream:
        if sys.platform != "win32":
            replace = Path.replace

            def refuse(draft, target):
                if not stream.closed:
                    raise PermissionError
                replace(draft, target)

            monkeypatch.setattr(Path, "replace", refuse)
        yield stream


def test_a_save_waits_for_a_brief_reader(reader):
    threading.Timer(0.2, reader.close).start()
    network().save("m.json")
    assert nunn.load("m.json").inputs == 5


def test_a_file_that_stays_open_is_kept_and_named(reader, monkeypatch):
    monkeypatch.setattr("nunn.files.MOVE_SECONDS", 0.1)
    with pytest.raises(nunn.FileError, match=r"m\.json: it is open in another program"):
        network().save("m.json")
    assert reader.read() == "precious" and list(Path().iterdir()) == [Path("m.json")]


def test_a_port_is_never_shared():
    first = PageServer({}, 0)
    with pytest.raises(nunn.FileError, match="Choose another"):
        PageServer({}, first.server_port)
    first.close()
