"""Write THIRD-PARTY-NOTICES from the licence files of the crates that the extension links.

The files are copied whole, because a crate's licence field can leave some out: faer's says MIT,
and it also carries notices for what it took from Eigen, LAPACK and SuiteSparse.
"""

import argparse
import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
NOTICES = ROOT / "THIRD-PARTY-NOTICES"
LICENCE_FILE = re.compile("(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
MIT_GRANT = "Permission is hereby granted"
RULE = "=" * 100
INTRODUCTION = """\
Third-party notices

kernalign's extension module is linked with the Rust standard library (MIT OR Apache-2.0, copyright
The Rust Project Developers, https://github.com/rust-lang/rust) and, depending on the platform, with
the crates below. They are unmodified, and their source is at the addresses given. Their licence
texts follow the list. `make notices` writes this file.
"""

Crate = dict[str, Any]


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT, encoding="utf-8")


def linked_crates() -> list[Crate]:
    """The third-party crates of any platform, without those that run only at compile time."""
    tree = cargo(
        "tree", "--workspace", "--target=all", "--edges=normal,no-proc-macro", "--prefix=none"
    )
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    crates = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [each for each in crates if each["source"] and (each["name"], each["version"]) in linked]


def licence_texts(crate: Crate) -> list[str]:
    folder = Path(crate["manifest_path"]).parent
    files = [path for path in sorted(folder.iterdir()) if LICENCE_FILE.match(path.name)]
    texts = [path.read_text(encoding="utf-8").strip("\n") for path in files]
    if crate["license"] == "MIT" and not any(MIT_GRANT in text for text in texts):
        texts.append(mit_licence(crate))
    if not texts:
        raise SystemExit(f"{crate['name']} ({crate['license']}) comes with no licence text")
    return texts


def mit_licence(crate: Crate) -> str:
    """The licence of a crate that declares MIT but was packaged without the text."""
    names = [author.partition(" <")[0] for author in crate["authors"]]
    holders = ", ".join(names) or f"the authors of {crate['name']}"
    ours = (ROOT / "LICENSE-MIT").read_text(encoding="utf-8").strip()
    return f"MIT License\n\nCopyright (c) {holders}\n\n{ours[ours.index(MIT_GRANT) :]}"


def notices(crates: list[Crate]) -> str:
    """The list of crates, then each distinct text once, under the crates that it covers."""
    covered: dict[str, set[str]] = defaultdict(set)
    wording: dict[str, str] = {}
    for crate in sorted(crates, key=lambda each: (each["name"], each["version"])):
        for text in licence_texts(crate):
            words = " ".join(text.split())
            wording.setdefault(words, text)
            covered[words].add(crate["name"])
    rows = {f"{each['name']} ({each['license']}): {each['repository']}\n" for each in crates}
    sections = [
        f"{RULE}\n{', '.join(sorted(covered[words]))}\n{RULE}\n\n{text}\n"
        for words, text in wording.items()
    ]
    return "\n".join([INTRODUCTION, "".join(sorted(rows)), *sections])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the file is stale")
    check = parser.parse_args().check
    text = notices(linked_crates())
    if not check:
        NOTICES.write_text(text, encoding="utf-8", newline="\n")
    elif NOTICES.read_text(encoding="utf-8") != text:
        raise SystemExit(f"{NOTICES.name} does not match Cargo.lock: run `make notices`")


if __name__ == "__main__":
    main()
