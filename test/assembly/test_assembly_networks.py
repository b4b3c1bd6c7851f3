from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh

from ff_ros.assembly import Assembler, AssemblySettings
from ff_ros.assembly.models import read_break_encoder, read_breaks, read_normals
from ff_ros.assembly.surface.density import area_and_spacing
from ff_ros.assembly.surface.normals import fit_normals
from ff_ros.cli.main import main
from ff_ros.evaluation.assembly import denoiser_against_chance, fragments_of
from ff_ros.geometry.transforms import is_rigid
from ff_ros.runtime.model_file import SHIPPED
from ff_ros.simulation.fractures.scans import Scanner, broken_object
from ff_ros.training.assembly.folders import FractureFolders

RELEASED = Path(__file__).parents[1] / "released"


def test_the_shipped_denoiser_beats_chance_on_unseen_fractures(assembler):
    scores = denoiser_against_chance(assembler, 4)
    assert scores["denoiser"].part_accuracy > scores["random poses"].part_accuracy + 0.25


def test_the_normal_network_improves_on_fitted_planes():
    network, fitted, corrected = read_normals(), [], []
    for points, normals in broken_object(4, 20_000, seed=7, wall=0.07, scanner=Scanner(points=1000)).clouds:
        spacing = area_and_spacing(points)[1]
        fitted += list((fit_normals(points, spacing).normals * normals).sum(1) < 0.8)
        corrected += list((network.estimate(points, spacing) * normals).sum(1) < 0.8)
    assert np.mean(corrected) < 0.6 * np.mean(fitted) < 0.15


def test_released_break_networks_and_encoders_give_what_they_gave():
    def wave(*shape):
        return torch.arange(float(np.prod(shape))).sin().reshape(shape)

    breaks = read_breaks(RELEASED / "assembly_breaks.safetensors")(wave(1, 3, 94))[1, 0]
    descriptor = read_break_encoder(RELEASED / "assembly_break_encoder.safetensors")(wave(1, 12, 105))[0, 0]
    assert breaks.tolist() == pytest.approx([-0.2883, -0.2436, -0.2108], abs=1e-3)
    assert descriptor.tolist() == pytest.approx([0.1065, -0.1776, -0.4545, -0.3870], abs=1e-3)


def test_released_networks_serve_the_solver():
    files = {"normals": "normals", "breaks": "breaks", "denoiser": "match_denoiser"}
    paths = {setting: str(RELEASED / f"assembly_{name}.safetensors") for setting, name in files.items()}
    puzzle = broken_object(2, 3000, seed=0, scanner=Scanner(normals=False))
    assembly = Assembler(AssemblySettings(proposals="denoiser", rounds=1, **paths))(fragments_of(puzzle))
    assert all(is_rigid(placement.pose) for placement in assembly.placements.values())


def test_the_shipped_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.glob("assembly*.safetensors")) < 16e6


def test_every_network_trains_from_the_command_line_and_the_solver_loads_them(tmp_path):
    networks = "encoder", "denoiser", "verifier", "normals", "breaks"
    files = {name: str(tmp_path / f"{name}.safetensors") for name in networks}
    for name, path in files.items():
        options = ["--steps", "2", "--batch", "2", "--puzzles", "1", "--encoder", files["encoder"]]
        assert main(["train", "assembly", name, "--out", path, *options]) == 0
    del files["encoder"]
    puzzle = broken_object(2, 3000, seed=0, scanner=Scanner(normals=False))
    assembly = Assembler(AssemblySettings(proposals="both", rounds=1, **files))(fragments_of(puzzle))
    assert all(np.isfinite(each.pose).all() for each in assembly.placements.values())


def test_folders_of_meshes_serve_as_training_data(tmp_path):
    folder = tmp_path / "everyday" / "Box" / "fractured_0"
    folder.mkdir(parents=True)
    for index in range(2):
        trimesh.creation.box((2, 1, 1)).apply_translation((2 * index, 0, 0)).export(folder / f"piece_{index}.obj")
    pieces, spacing = FractureFolders(tmp_path)(np.random.default_rng(0), 20, 2000)
    assert [piece.shape for piece in pieces] == [(1000, 7)] * 2 and spacing == pytest.approx(0.025)
    assert np.ptp(np.concatenate(pieces)[:, 0]) == pytest.approx(1)
    assert np.mean(pieces[0][:, 6] == (pieces[0][:, 3] > 0.9)) > 0.99  # the face against the other box is the break
