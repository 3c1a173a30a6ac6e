#!/usr/bin/env python3
"""What a caught exception, and one that is logged, cost a traced Python. Needs root and scripts/test's build.

Each figure is the median of five interleaved rounds, each the fastest of 15 batches.
"""

import statistics
import subprocess

from whole_job import TRACE_GPU

JOB = """
import sys, timeit
for handler in ("pass", "sys.exc_info()"):
    code = f"try: raise ValueError\\nexcept ValueError: {handler}"
    print(min(timeit.repeat(code, globals={"sys": sys}, number=2000, repeat=15)) / 2000 * 1e6)
"""


def microseconds(*wrapper: str) -> list[float]:
    return [float(word) for word in subprocess.check_output([*wrapper, "/usr/bin/python3", "-c", JOB]).split()]


def main() -> None:
    rounds = [(microseconds(), microseconds(TRACE_GPU, "--")) for _ in range(5)]
    for column, name in enumerate(["caught", "caught, with sys.exc_info()"]):
        plain = statistics.median(each[column] for each, _ in rounds)
        ratio = statistics.median(traced[column] / each[column] for each, traced in rounds)
        print(f"{name}: {plain:.2f} us untraced, {ratio:.2f}x traced")


if __name__ == "__main__":
    main()
