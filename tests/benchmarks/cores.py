"""Estimates an epoch on more cores than this machine has, by the C backend's cost model.

    python cores.py [MNIST_FOLDER]

Each workload is cut as it would be on those cores, and one thread runs the parts in turn. That
times their arithmetic, with narrow tiles and skipped zeros. The model adds what every thread
repeats, and the barriers and cache lines at the prices that cores.c measures. The time outside the
steps is not shared. The last figure is measured, to hold the estimate for two cores against.
"""

import sys
import time
import timeit

from training import WORKLOADS, Work, examples, with_nunn

from nunn_backends.c import threads
from nunn_backends.c.program import NativeProgram

EPOCHS = 5
SECONDS_PER_COST = 1 / 8e9
MORE_WORKLOADS = {
    "tabular, batches of 4,096": Work((32, 64, 64, 1), 4096, 65_536, "adam", 0.001),
    "wide, batches of 4,096": Work((512, 1024, 1024, 10), 4096, 12_288, "adam", 0.001),
}


class Stopwatch:
    """Adds up the time in the C program's `train`, and can keep it to one thread."""

    def __init__(self):
        self.in_turn = True
        self.seconds = 0
        train = NativeProgram.train

        def timed(program, *arguments):
            if self.in_turn:
                program._paces[0] = 1e-9, 9, 9  # as if a team had proved slow
            self.program = program
            started = time.perf_counter()
            losses = train(program, *arguments)
            self.seconds += time.perf_counter() - started
            return losses

        NativeProgram.train = timed

    def epoch(self, work, data, cores, in_turn=True):
        """The seconds in the steps, and outside them."""
        self.in_turn = in_turn
        epoch = with_nunn(work, *data, False, f"c:threads={cores}")
        epoch()
        time.sleep(0.3)  # until the threads of NumPy's last product have stopped spinning
        self.seconds = 0
        whole = timeit.timeit(epoch, number=EPOCHS)
        return self.seconds / EPOCHS, (whole - self.seconds) / EPOCHS


def estimates(work, program, seconds_in_turn):
    """The seconds in an epoch's steps, on far cores and on near ones."""
    step, cut = threads.Work(work.sizes, work.batch, program._lanes), program.cut
    seconds_a_cost = SECONDS_PER_COST * work.rows / work.batch
    in_turn = seconds_in_turn / seconds_a_cost
    if cut.row_parts > 1:
        scale = (in_turn / cut.threads - step.overhead(cut)) / step.arithmetic(cut)
    else:  # one thread gathers only once, and not every part is as wide as the widest
        whole = threads.SplitMasks(slice_inputs=cut.slice_inputs)
        scale = (in_turn - step.overhead(whole)) / step.arithmetic(whole)

    class Scaled(threads.Work):
        def arithmetic(self, cut):
            return scale * super().arithmetic(cut)

    costs = (Scaled(*step).cost(cut, link) for link in (threads.FAR, threads.NEAR))
    return [min(cost * seconds_a_cost, seconds_in_turn) for cost in costs]


def report(name, work, stopwatch):
    data = examples(work, sys.argv[1] if len(sys.argv) > 1 else None)
    alone = sum(stopwatch.epoch(work, data, 1))
    cells = [name, f"{alone * 1e3:.1f}"]
    for cores in (2, 8, 32):
        in_turn, outside = stopwatch.epoch(work, data, cores)
        far, near = (
            alone / (outside + each) for each in estimates(work, stopwatch.program, in_turn)
        )
        cells.append(f"{far:.1f} to {near:.1f}×, {stopwatch.program.cut.threads} threads")
    together = sum(stopwatch.epoch(work, data, 2, in_turn=False))
    print(" | ".join([*cells, f"{alone / together:.1f}×"]), flush=True)


if __name__ == "__main__":
    print("Workload | ms on one core | 2 cores | 8 | 32 | 2, measured")
    stopwatch = Stopwatch()
    for name, work in (WORKLOADS | MORE_WORKLOADS).items():
        report(name, work, stopwatch)
