"""Lends a cross-compiler to a Python under Wine, which cannot wait for a Linux program.

On Linux, its arguments are the compiler's command. Under Wine, it stands for that compiler.
"""

import json
import subprocess
import sys
import time
import uuid
from pathlib import Path

QUEUE = Path(__file__).parent / "queue"


def post(file, content):
    draft = file.with_suffix(".draft")
    draft.write_text(json.dumps(content))
    draft.rename(file)


def on_linux(text):
    return text.replace("\\", "/").replace("Z:", "")


if sys.platform == "win32":
    job = QUEUE / f"{uuid.uuid4()}.job"
    post(job, [str(Path.cwd()), *sys.argv[1:]])
    while not job.with_suffix(".done").exists():
        time.sleep(0.05)
    status, output = json.loads(job.with_suffix(".done").read_text())
    print(output)
    sys.exit(status)

QUEUE.mkdir(exist_ok=True)
while True:
    for job in list(QUEUE.glob("*.job")):
        folder, *arguments = map(on_linux, json.loads(job.read_text()))
        job.unlink()
        done = subprocess.run(sys.argv[1:] + arguments, cwd=folder, capture_output=True, text=True)
        post(job.with_suffix(".done"), [done.returncode, done.stdout + done.stderr])
    time.sleep(0.05)
