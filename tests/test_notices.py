"""The licence notices that the wheel carries."""

import re
import tomllib

from support import ROOT


def toml(path):
    return tomllib.loads((ROOT / path).read_text(encoding="utf-8"))


def test_the_notices_are_of_the_locked_crates():
    """If this fails, run `make notices`."""
    assert "THIRD-PARTY-NOTICES" in toml("pyproject.toml")["project"]["license-files"]
    text = (ROOT / "THIRD-PARTY-NOTICES").read_text(encoding="utf-8")
    listed = set(re.findall(r"^(\S+) (\d+\.\d+\.\S+): ", text, re.MULTILINE))
    assert listed <= {(crate["name"], crate["version"]) for crate in toml("Cargo.lock")["package"]}
    direct = {
        *toml("rust/core/Cargo.toml")["dependencies"],
        *toml("rust/bindings/Cargo.toml")["dependencies"],
    }
    assert direct - {name for name, _ in listed} == {"polars-bayes-core"}
