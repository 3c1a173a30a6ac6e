#!/usr/bin/env python3
"""Writes the generated pages of docs/reference, and checks the whole manual.

commands.md comes from each command's --help, so PROGRAM needs the uplink and the hub beside it.
findings.md comes from the comment at the head of each rule, and from the table of known failures.
json.md comes from docs/report.schema.json, and metrics.md from the help texts in the agent and the hub.

It exits with status 1 if a link is broken, if the manual is too long, or with --check if a page is stale.
"""

import argparse
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
REFERENCE = ROOT / "docs/reference"
MOST_WORDS = 22_000
MOST_WORDS_FOR_A_USER = 3_000
USERS_PAGES = [ROOT / "README.md", ROOT / "docs/guide.md"]


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(paragraph("- " + item, "  ") for item in items)


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def source(path: str) -> str:
    return (ROOT / path).read_text()


def groups_in(help_text: str) -> Iterator[tuple[str, dict[str, str]]]:
    for heading, lines in re.findall(r"^(\S.*):\n((?:  .*\n)+)", help_text, re.MULTILINE):
        if heading not in ("Subcommands", "Examples"):
            yield heading, dict(options_in(lines))


def options_in(lines: str) -> Iterator[tuple[str, str]]:
    """Each option with its description, which starts in a fixed column or on the next line."""
    column = 30
    for line, next_line in re.findall(rf"^(  \S.*)(?:\n {{{column}}}(.+))?", lines, re.MULTILINE):
        name, description = (line, next_line) if next_line else (line[:column], line[column:])
        name = re.sub(r" (REQUIRED|Needs: \S+)| \.\.\.", "", name.strip()).replace(",-", ", -")
        if name not in ("-h, --help", "--version"):
            yield name, description


def commands(program: Path) -> Iterator[str]:
    def help_of(*command: str) -> str:
        return subprocess.run([program, *command, "--help"], check=True, capture_output=True, text=True).stdout

    yield "# Commands and settings"
    yield paragraph(
        "`trace-gpu help COMMAND` prints the same. Each option of the agent, the uplink and the hub is also a key of "
        "its [settings file](../operating.md#settings). [Traces](traces.md#exit-status) lists the exit statuses."
    )
    overview = help_of()
    listing = overview.split("Subcommands:\n")[1].split("\n\n")[0]
    trace = ("A trace", "Run a `-- COMMAND`, or follow running processes, and explain each failure", overview)
    subcommands = [(name, about, help_of(name)) for name, about in re.findall(r"^  (\S+) +(.+)", listing, re.MULTILINE)]
    described: dict[str, str] = {}
    for title, about, help_text in [trace, *subcommands]:
        yield f"## {title}"
        yield about + "."
        repeated = []
        for heading, options in groups_in(help_text):
            new = {name: text for name, text in options.items() if described.get(name) != text}
            repeated += [long_form(name) for name in options if name not in new]
            described |= new
            if new and heading not in ("Positionals", "Options"):
                yield heading + ":"
            yield bullets(f"`{name}`: {text}." for name, text in new.items())
        if repeated:
            yield paragraph(f"It also takes these, as last described above: {quoted(repeated)}.")


def long_form(option: str) -> str:
    return option.split(", ")[-1].split()[0]


def findings_of(rule: Path) -> dict[str, str]:
    """A finding is described by a line "[id] meaning" in its rule's first comment, or else by that comment's start."""
    code = rule.read_text()
    lines = code[: code.index("#include")].splitlines()
    start, *entries = re.split(r" \[(?=[a-z-]+\] )", " ".join(" ".join(line[2:] for line in lines).split()))
    meanings = {name: meaning for name, _, meaning in (entry.partition("] ") for entry in entries)}
    ids = re.findall(r'(?:\bid = |finding_on_chain\(\s*it,\s*)"([a-z-]+)"', code)
    if not meanings and not ids and f'"{rule.stem.replace("_", "-")}"' in code:
        ids = [rule.stem.replace("_", "-")]
    if not meanings and not ids and rule.stem != "known_failure":
        sys.exit(f'{rule}: no id was found; add a line "// [id] meaning" to its first comment')
    return meanings | {name: start for name in ids if name not in meanings}


def findings() -> Iterator[str]:
    yield "# Findings"
    yield paragraph(
        "Look up here the id that a report gives in brackets. The report itself gives the evidence and the fix, and "
        "[the guide](../guide.md#reading-a-report) says how sure each confidence is."
    )
    slow_rules = re.findall(r"RULE\((\w+), \w+, Slow\)", source("userspace/diagnose/rule_list.h"))
    of_folder = {"rules": "Crashes, kills and exits", "outside": "Files, ports and the network", "hang": "Hangs"}
    sections: dict[str, dict[str, str]] = {title: {} for title in [*of_folder.values(), "Slow jobs", "GPUs"]}
    for rule in sorted((ROOT / "userspace/diagnose/rules").rglob("*.cc")):
        title = "GPUs" if re.search("cuda|gpu|device", rule.stem) else of_folder[rule.parent.name]
        sections["Slow jobs" if rule.stem in slow_rules else title] |= findings_of(rule)
    for title, meanings in sections.items():
        yield f"## {title}"
        yield bullets(f"`{name}`: {meaning}" for name, meaning in meanings.items())

    yield "## Known failures"
    yield paragraph("These are recognized by their message and their stack. You can [add your own](../knowledge.md).")
    _, *parts = re.split(r"^# ---- (.+) ----$", source("userspace/knowledge/tables/failures.toml"), flags=re.MULTILINE)
    families = zip(parts[::2], (re.findall(r'^id = "(.+)"', rows, re.MULTILINE) for rows in parts[1::2]))
    yield bullets(f"{family}: {quoted(dict.fromkeys(ids))}." for family, ids in families)


def keys_with_meanings(properties: dict[str, Any]) -> Iterator[str]:
    keys_by_meaning: dict[str, list[str]] = {}
    for key, value in properties.items():
        if "description" not in value and "enum" not in value:
            sys.exit(f"docs/report.schema.json: give {key} a description")
        keys_by_meaning.setdefault(value.get("description") or quoted(value["enum"]) + ".", []).append(key)
    return (f"{quoted(keys)}: {meaning}" for meaning, keys in keys_by_meaning.items())


def json_report() -> Iterator[str]:
    schema = json.loads(source("docs/report.schema.json"))
    objects = schema["$defs"]
    yield "# The JSON report"
    yield paragraph(
        f"{schema['description']} An unknown value is null, an address is a hex string, `time` is in seconds since "
        "1970, and a key that ends in `_s` is a duration in seconds. Pids are those of trace-gpu's own pid namespace, "
        "and `recording` is an index into `recordings`."
    )
    yield "    trace-gpu report python3-4312.tgpu --json | jq -r '.incidents[].findings[0].summary'"
    yield bullets(keys_with_meanings(schema["properties"]))
    yield "## An incident"
    yield bullets(keys_with_meanings(objects.pop("incident")["properties"]))
    yield "## The other objects"
    yield "[report.schema.json](../report.schema.json) says where each of these is used, and what its keys mean."
    yield bullets(f"**{name}:** {quoted(each['properties'])}." for name, each in objects.items())


def metrics() -> Iterator[str]:
    yield "# Metrics"
    yield "[Monitoring](../operating.md#monitoring) gives their labels, the alerts and the dashboard."
    yield "## The agent"
    agents = re.findall(r'\{"((?:tracegpu|process)_\w+)",\s*"(.+)"\}', source("userspace/agent/metrics/metrics.cc"))
    yield bullets(f"`{name}`: {meaning}" for name, meaning in agents)
    yield "## The hub"
    hubs = re.findall(r'\badd(?:_one)?\("(\w+)",\s*"([^"]+)"', source("userspace/hub/pages/server.cc"))
    yield bullets(f"`tracegpu_hub_{name}`: {meaning}" for name, meaning in hubs)


def prose_of(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"{page.relative_to(ROOT)}: the link {link} leads nowhere"


def broken_mentions() -> Iterator[str]:
    """Comments name pages too. A release's tarball has no git, and nothing is then checked."""
    grep = ["git", "grep", "-Io", r"docs/[a-z/-]*\.md"]
    for line in subprocess.run(grep, cwd=ROOT, capture_output=True, text=True).stdout.splitlines():
        file, _, page = line.rpartition(":")
        if not (ROOT / page).exists():
            yield f"{file}: there is no {page}"


def excess(pages: list[Path], most: int, name: str) -> Iterator[str]:
    words = sum(len(page.read_text().split()) for page in pages)
    print(f"{name}: {words:,} words of at most {most:,}")
    if words > most:
        yield f"{name} is {words - most:,} words too long"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", metavar="PROGRAM", type=Path, help="a build of trace-gpu")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is stale")
    arguments = parser.parse_args()

    faults = []
    generated = {
        "commands": commands(arguments.program.resolve()),
        "findings": findings(),
        "json": json_report(),
        "metrics": metrics(),
    }
    for name, blocks in generated.items():
        page = REFERENCE / f"{name}.md"
        text = "\n\n".join(["<!-- Generated by scripts/manual.py. -->", *filter(None, blocks)]) + "\n"
        if not arguments.check:
            page.write_text(text)
        elif not page.exists() or page.read_text() != text:
            faults.append(f"{page.relative_to(ROOT)} is stale: run scripts/manual.py {arguments.program}")

    pages = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    for page in [*pages, ROOT / "CHANGELOG.md"]:
        faults += broken_links(page)
    faults += broken_mentions()
    faults += excess(pages, MOST_WORDS, "The manual")
    faults += excess(USERS_PAGES, MOST_WORDS_FOR_A_USER, "The README with the guide")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
