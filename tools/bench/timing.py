"""Times launches on the GPU."""

import statistics
from collections.abc import Callable, Mapping

import torch

ROUNDS = 15


def capture(launch: Callable[[int], object], count: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        for index in range(count):
            launch(index)
        graph.capture_end()
    return graph


def queued_microseconds(contenders: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The median time of one call, for calls that a graph cannot capture.

    They are queued behind a kernel that only waits, so that the host's time does not count.
    """
    rounds, count, cycles = 7, 8, 2_000_000
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for name, call in list(contenders.items()) * rounds:
        while True:
            torch.cuda._sleep(cycles)
            call()
            start.record()
            for _ in range(count):
                call()
            end.record()
            stayed_ahead = not start.query()
            end.synchronize()
            if stayed_ahead:
                break
            cycles *= 2
            if cycles > 1_000_000_000:
                raise RuntimeError(f"{name} waits for the GPU")
        samples[name].append(start.elapsed_time(end) * 1000 / count)
    return {name: statistics.median(times) for name, times in samples.items()}


def microseconds(
    contenders: Mapping[str, Callable[[int], object]], count: int, rounds: int = ROUNDS
) -> dict[str, float]:
    """The median time of one launch, from replays of a graph of `count` launches.

    A contender takes the launch's index. The contenders take turns, so that they share any drift.
    """
    torch.cuda.synchronize()
    graphs = {name: capture(launch, count) for name, launch in contenders.items()}
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(rounds):
        for name, graph in graphs.items():
            graph.replay()  # Keeps the GPU busy while the timed replay is submitted.
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            samples[name].append(start.elapsed_time(end) * 1000 / count)
    return {name: statistics.median(times) for name, times in samples.items()}


def kernel_microseconds(call: Callable[[], object], count: int = 3) -> float:
    """The time that one call's kernels run, for a call that waits for the GPU between them."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(count):
            call()
        torch.cuda.synchronize()
    total = float(sum(event.self_device_time_total for event in profile.key_averages()))
    if total == 0:
        raise RuntimeError("the profiler saw no kernel")
    return total / count


def copy_bytes_per_microsecond() -> float:
    source, target = (torch.zeros(256 << 20, device="cuda", dtype=torch.uint8) for _ in range(2))
    return 2 * source.nbytes / microseconds({"copy": lambda _: target.copy_(source)}, 4)["copy"]
