from concurrent.futures import ThreadPoolExecutor
from threading import get_ident

import numpy as np
from support import PEAK_MEMORY, bits, examples, linux_only, need_backend, network, run_python

X, Y = examples(600, 40)


def trained(backend, seed=0):
    net = network([40, 200, 3], backend=backend, seed=seed)
    net.fit(X, Y, epochs=3, batch_size=64)
    return net


def test_threads_that_predict_on_one_model_agree(backend):
    net = trained(backend)
    batches = [X[0], X[1], X[:7], X] * 20
    expected = [net.predict(batch) for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        for found, right in zip(pool.map(net.predict, batches), expected, strict=True):
            np.testing.assert_array_equal(found, right)


def test_threads_that_train_separate_models_do_not_disturb_each_other(backend):
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda seed: bits(trained(backend, seed)), range(4)))
    assert together == [bits(trained(backend, seed)) for seed in range(4)]


def test_threads_that_share_a_model_take_turns(backend):
    shared, alone, order = trained(backend), trained(backend), []
    calls = [
        lambda net: net.fit(X, Y),
        lambda net: net.set_optimizer("sgd:momentum=0.5"),
        lambda net: net.train_batch(X[0], Y[0]),
        lambda net: net.predict(X),
    ]

    class Turnstile:
        """The model's own lock, which also notes whose turn it is."""

        def __init__(self, lock):
            self.lock = lock

        def __enter__(self):
            self.lock.acquire()
            if call := waiting.pop(get_ident(), None):
                order.append(call)

        def __exit__(self, *_):
            self.lock.release()

    def run(call):
        waiting[get_ident()] = call
        call(shared)

    waiting, shared._lock = {}, Turnstile(shared._lock)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, calls * 8))
    for call in order:
        call(alone)
    assert len(order) == 32
    assert bits(shared) == bits(alone)


@linux_only
def test_children_train_after_the_parent_did():
    need_backend("c")
    script = """
import multiprocessing, numpy as np, nunn

def fit(backend):
    net = nunn.MlpMatrixNN([1000, 1100, 2], backend=backend, seed=0)
    return net.fit(np.ones((64, 1000)), np.ones((64, 2)), epochs=2).loss

if __name__ == "__main__":
    nunn.MlpMatrixNN([1000, 1100, 2], backend="auto")  # large enough to look for a GPU
    expected = fit("c:threads=2")
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(fit, ["c:threads=2"] * 2) == [expected] * 2)
"""
    code = (
        f"import pathlib, runpy; pathlib.Path('w.py').write_text({script!r}); "
        "runpy.run_path('w.py', run_name='__main__')"
    )
    assert run_python(code, timeout=60).split()[:2] == ["True", "True"]


@linux_only
def test_many_updates_and_many_models_leave_memory_threads_and_files_flat():
    output = run_python(f"""
        import gc, io, os, numpy as np, nunn
        x, y = np.ones(8, "f"), np.ones(2, "f")
        net = nunn.MlpMatrixNN([8, 16, 2])

        def work(updates, models):
            for _ in range(updates):
                net.train_batch(x, y)
            for _ in range(models):
                nunn.MlpMatrixNN([8, 500, 2]).train_batch(np.ones((64, 8)), np.ones((64, 2)))
            net.save(text := io.StringIO())
            threads = len(os.listdir("/proc/self/task")) if os.path.exists("/proc") else 0
            print({PEAK_MEMORY}, threads, text.tell())

        work(10_000, 100)
        work(100_000, 1_000)
    """)
    (memory, threads, size), after = (list(map(int, line.split())) for line in output.splitlines())
    assert after[0] < memory * 1.1
    assert after[1] == threads
    assert after[2] <= size + 1  # the step count has one more digit
