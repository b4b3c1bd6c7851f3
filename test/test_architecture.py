import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ff_ros.cli.main import COMMANDS, main
from ff_ros.runtime.model_file import SHIPPED

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"bench"},
    {"demo"},
    {"training", "evaluation"},
    {"simulation"},
    {"nodes"},
    {"io"},
    {"grasping"},
    {"warm_up"},
    {"pipeline"},
    {"result", "keyframe"},
    {"assembly"},
    {"completion"},
    {"world"},
    {"segmentation"},
    {"geometry"},
    {"runtime"},
    {"settings"},
    {"limits"},
    {"errors"},
]
MOST_FILES = 14
STARTS_NODES = {"nodes", "demo", "bench"}
ROS = re.compile(r"rclpy|rcl_interfaces|\w+_(msgs|srvs)|launch(_ros)?")


def imports():
    for path in (ROOT / "ff_ros").rglob("*.py"):
        home = path.relative_to(ROOT / "ff_ros").with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, home, name.name.split(".")) for name in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, home, node.module.split(".")


def test_imports_point_downward():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names}
    inner = [(path, home, module[1]) for path, home, module in imports() if module[0] == "ff_ros" and module[1:]]
    assert [(path.name, used) for path, home, used in inner if used != home and depth[used] <= depth[home]] == []


def test_only_what_runs_a_node_imports_ros():
    assert [
        path.name for path, home, module in imports() if ROS.fullmatch(module[0]) and home not in STARTS_NODES
    ] == []


def test_no_folder_is_crowded():
    folders = [path.parent for path in (ROOT / "ff_ros").rglob("__init__.py")]
    assert [folder.name for folder in folders if len(list(folder.glob("[!_]*.py"))) > MOST_FILES] == []


def test_the_overview_loads_nothing_heavy():
    script = "import sys, ff_ros.cli.main; print(sorted({'numpy', 'torch', 'pydantic'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).strip() == "[]"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as ended:
        main([*command.split(), "--help"])
    assert ended.value.code == 0
    assert f"usage: ff_ros {command}" in capsys.readouterr().out


def test_shipped_models_are_small():
    sizes = [path.stat().st_size for path in SHIPPED.glob("*.safetensors")]
    assert sizes
    assert max(sizes) <= 32_000_000
