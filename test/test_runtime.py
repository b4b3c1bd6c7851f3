import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from ff_ros import InputError
from ff_ros.runtime import hardware
from ff_ros.runtime.pretrained import optional

ROOT = Path(__file__).parents[1]
HELPER = "from ff_ros.runtime.jit import njit\n@njit\ndef helper():\n    return {value}\n"
CALLER = """
from ff_ros.runtime.jit import njit
from constants import SCALE
from helper import helper
@njit(nogil=True)
def caller():
    return SCALE * helper()
print(caller(), sum(caller.stats.cache_hits.values()))
"""


def compiled_answer(folder, value, scale, **environment):
    """What a compiled function gives in a new process, and whether it came from the cache."""
    (folder / "helper.py").write_text(HELPER.format(value=value))
    (folder / "constants.py").write_text(f"SCALE = {scale}")
    (folder / "caller.py").write_text(CALLER)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "NUMBA_CACHE_DIR": ""} | environment
    output = subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=folder, env=environment)
    return tuple(map(int, output.split()))


def test_compiled_code_is_cached_until_a_helper_or_constant_in_another_file_changes(tmp_path):
    assert compiled_answer(tmp_path, value=2, scale=10) == (20, 0)
    assert compiled_answer(tmp_path, value=2, scale=10) == (20, 1)
    assert compiled_answer(tmp_path, value=3, scale=10) == (30, 0)
    assert compiled_answer(tmp_path, value=3, scale=11) == (33, 0)
    assert len(list(tmp_path.glob("__pycache__/caller-*/*"))) == 1


def test_compiled_code_runs_with_nowhere_to_cache_it(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the way stops even root
    assert compiled_answer(tmp_path, value=2, scale=10, HOME=str(blocked), XDG_CACHE_HOME="") == (20, 0)


def test_a_gpu_that_cannot_run_a_kernel_is_named_and_the_cpu_used(monkeypatch, caplog):
    def no_kernel(*_sizes, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    orin = {"is_available": True, "device_count": 1, "get_device_capability": (8, 7), "get_device_name": "Orin"}
    for name, answer in (orin | {"get_arch_list": ["sm_90"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(hardware, "gpu_fault", hardware.gpu_fault.__wrapped__)
    assert hardware.choose_device("auto").type == "cpu"
    assert "Orin (sm_87): CUDA error: no kernel image" in caplog.text
    with pytest.raises(InputError, match="built for sm_90"):
        hardware.choose_device("cuda")


def test_a_missing_package_comes_with_its_install_line():
    with pytest.raises(InputError, match="pip install not_a_package"):
        optional("not_a_package")


def test_all_compiled_code_goes_through_our_cache():
    assert [path.name for path in (ROOT / "ff_ros").rglob("*.py") if "cache=True" in path.read_text()] == []


def test_torchs_threads_soon_sleep_while_they_wait_so_that_other_programs_can_share_the_cores():
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", "import ff_ros.runtime.hardware"]
    shown = subprocess.run(command, env=environment | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True)
    assert 0 < int(shown.stderr.split("GOMP_SPINCOUNT = '")[1].split("'")[0]) < 1000  # it is 300,000 unasked


def test_an_optional_package_cannot_leave_autocast_on(monkeypatch, tmp_path):
    (tmp_path / "meddling.py").write_text("import torch; torch.set_autocast_enabled(True)")
    monkeypatch.syspath_prepend(tmp_path)
    optional("meddling")
    assert not torch.is_autocast_enabled()


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), False), ((8, 7), True)])
def test_a_gpu_has_bfloat16_from_ampere_on(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert hardware.has_bfloat16(torch.device("cuda")) == expected
