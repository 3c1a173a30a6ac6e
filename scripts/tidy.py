"""tidy.py BUILD FILE...: runs clang-tidy on these sources of a configured build.

Most of clang-tidy's time goes to the headers, so the sources that the build compiles as one unit are checked as one
too, whichever of them are named. They are copied into one file, and not included in it, because clang reports an unused
constant only in the main file.
"""
import bisect
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def tidy(*arguments: str) -> tuple[bool, str]:
    done = subprocess.run(["clang-tidy", "--quiet", *arguments], capture_output=True, text=True)
    return done.returncode == 0, done.stdout + re.sub(r"(?m)^\d+ warnings? generated\.\n", "", done.stderr)


def tidy_unit(unit: Path, sources: list[Path], command: str) -> tuple[bool, str]:
    lines: list[str] = []
    starts = []
    for source in sources:
        # Only a header that one source includes twice is a duplicate.
        included = {line for line in lines if line.startswith("#include") and ".inc" not in line}
        starts.append(len(lines))
        lines += ["" if line in included else line for line in source.read_text().split("\n")]
    joined = unit.with_name("joined.cc")
    joined.write_text("\n".join(lines))

    def place_in_source(place: re.Match[str]) -> str:
        line = int(place[1])
        index = bisect.bisect_left(starts, line) - 1
        return f"{sources[index]}:{line - starts[index]}"

    words = shlex.split(command)
    flags = [word for word in words[1 : words.index("-o")] if word != "-Wno-subobject-linkage"]
    passed, output = tidy(
        str(joined), "--", *flags, "-iquote", os.path.commonpath([source.parent for source in sources])
    )
    return passed, re.sub(re.escape(str(joined)) + r":(\d+)", place_in_source, output)


def main() -> int:
    build = sys.argv[1]
    left = {Path(name).resolve() for name in sys.argv[2:]}
    units = []
    for entry in json.loads(Path(build, "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit.parent.name != "Unity":
            continue
        sources = [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]
        members = {source.resolve() for source in sources}
        if left & members:
            units.append((unit, sources, entry["command"]))
        left -= members
    # The largest start first, so that no core is left with one at the end.
    units.sort(key=lambda each: -sum(source.stat().st_size for source in each[1]))

    all_passed = True
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(tidy_unit, *each) for each in units]
        jobs += [pool.submit(tidy, "-p", build, str(source)) for source in sorted(left)]
        for job in jobs:
            passed, output = job.result()
            print(output, end="", flush=True)
            all_passed &= passed
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
