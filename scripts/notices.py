"""Writes THIRD-PARTY-NOTICES: the licences of the crates that are compiled into the wheels."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
TARGETS = [
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]
NOTICE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
RULE = "=" * 80
HEADER = """\
The compiled module of polars-bayes contains the Rust standard library (MIT OR Apache-2.0,
copyright the Rust Project contributors) and, on one platform or more, the crates below.
Their licence files follow the list. `make notices` writes this file.
"""


def cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked"]
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def linked_crates() -> list[dict[str, Any]]:
    """Cargo's description of each crate, without those that only run during the build."""
    tree = cargo(
        "tree",
        "--package=polars-bayes",
        "--edges=normal,no-proc-macro",
        "--prefix=none",
        *(f"--target={target}" for target in TARGETS),
    )
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    platforms = (f"--filter-platform={target}" for target in TARGETS)
    packages = json.loads(cargo("metadata", "--format-version=1", *platforms))["packages"]
    crates = [x for x in packages if x["source"] and (x["name"], x["version"]) in linked]
    return sorted(crates, key=lambda crate: (crate["name"], crate["version"]))


def licence_texts(crate: dict[str, Any]) -> list[str]:
    """Subfolders are searched too, since a crate may carry a C library with its own licence."""
    paths = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    notices = [x for x in paths if NOTICE_NAME.match(x.name) and x.suffix != ".rs" and x.is_file()]
    texts = [path.read_text(encoding="utf-8").strip() for path in notices]
    if "GPL" in crate["license"]:
        return texts
    # zstd offers the GPL as an alternative, and lz4 has it for programs that are not linked.
    return [text for text in texts if "GNU GENERAL PUBLIC LICENSE" not in text]


def main() -> None:
    listing, holders = [], defaultdict(list)
    for crate in linked_crates():
        name, texts = f"{crate['name']} {crate['version']}", licence_texts(crate)
        listing.append(f"{name}: {crate['license']}, {crate['repository'] or 'crates.io'}")
        if not texts:
            authors = ", ".join(crate["authors"]) or "its contributors"
            listing.append(f"    ships no licence file; by {authors}")
        for text in texts:
            # Copies that differ only in layout are given once.
            holders[" ".join(text.split())].append((name, text))

    sections = [HEADER, "\n".join(listing) + "\n"]
    for copies in holders.values():
        names = "\n".join(dict.fromkeys(name for name, _ in copies))
        sections.append(f"{RULE}\n{names}\n{RULE}\n{copies[0][1]}\n")
    (ROOT / "THIRD-PARTY-NOTICES").write_text("\n".join(sections), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
