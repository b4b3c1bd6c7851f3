"""The manual's reference pages follow the code."""

import inspect
import re
from pathlib import Path

import pytest

import ff_ros
import ff_ros.assembly
from ff_ros.assembly.settings import AssemblyNodeSettings
from ff_ros.cli.main import COMMANDS, main
from ff_ros.io.fragments import read_fragments
from ff_ros.settings import NodeSettings

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(("page", "kind"), [("settings.md", NodeSettings), ("assembly.md", AssemblyNodeSettings)])
def test_every_setting_has_its_row(page, kind):
    text = (DOCS / page).read_text()
    rows = [
        f"| `{name}` | `{list(field.default) if field.default == () else field.default!r}` | {field.description} |"
        for name, field in kind.model_fields.items()
    ]
    assert [row for row in rows if row not in text] == []


@pytest.mark.parametrize("package", [ff_ros, ff_ros.assembly])
def test_the_python_reference_has_every_public_name(package):
    text = (DOCS / "python.md").read_text()
    assert [name for name in package.__all__ if not re.search(rf"`{name}[`(]", text)] == []


def test_the_python_reference_names_real_parameters_in_their_order():
    owners = ff_ros, ff_ros.assembly, ff_ros.Pipeline
    calls = re.findall(r"`(\w+)\(([\w, =]+)\)`", (DOCS / "python.md").read_text())
    assert len(calls) > 10
    for name, listed in calls:
        function = next((getattr(owner, name) for owner in owners if hasattr(owner, name)), None)
        real = list(inspect.signature(function or ff_ros.assembly.Assembler.__call__).parameters)
        positional = [word for word in listed.split(", ") if not word.endswith("=")]
        assert positional == [word for word in real if word != "self"][: len(positional)], name
        assert set(re.findall(r"(\w+)=", listed)) <= set(real), name


def test_every_command_is_listed():
    text = (DOCS / "command_line.md").read_text()
    assert [command for command in COMMANDS if f"`{command}`" not in text] == []


def test_the_tutorials_pieces_can_be_read_back(tmp_path):
    assert main(["demo", "assembly", "--record", str(tmp_path), "--pieces", "3"]) == 0
    fragments, unreadable = read_fragments(tmp_path)
    assert [fragment.name for fragment in fragments] == ["piece_1.ply", "piece_2.ply", "piece_3.ply"]
    assert not unreadable
    assert all(fragment.normals is not None and abs(fragment.points).max() < 0.25 for fragment in fragments)
