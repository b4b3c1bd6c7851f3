"""The sizes of the assembly networks, and their files."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ff_ros.assembly.denoiser.break_encoder import BreakEncoder, BreakEncoderSpec
from ff_ros.assembly.denoiser.match_denoiser import MatchDenoiser, MatchDenoiserSpec
from ff_ros.assembly.denoiser.proposer import Denoiser
from ff_ros.assembly.fit.evidence import FEATURES
from ff_ros.assembly.fit.verifier import Verifier, VerifierSpec
from ff_ros.assembly.paper.encoder import PAPER_ENCODER, Encoder, EncoderSpec
from ff_ros.assembly.paper.transformer import PAPER_DENOISER, DenoiserSpec, PoseDenoiser
from ff_ros.assembly.surface.break_network import BreakNetwork, BreakSpec
from ff_ros.assembly.surface.normal_network import NormalNetwork, NormalSpec
from ff_ros.runtime.model_file import SHIPPED, ModelFile, Run, half_weights

SHIPPED_DENOISER = SHIPPED / "assembly_match_denoiser.safetensors"
SHIPPED_VERIFIER = SHIPPED / "assembly_verifier.safetensors"
SHIPPED_NORMALS = SHIPPED / "assembly_normals.safetensors"
SHIPPED_BREAKS = SHIPPED / "assembly_breaks.safetensors"
_KINDS: dict[type, str] = {
    NormalNetwork: "assembly normals",
    BreakNetwork: "assembly breaks",
    BreakEncoder: "assembly break encoder",
    Encoder: "assembly encoder",
    PoseDenoiser: "assembly denoiser",
    MatchDenoiser: "assembly denoiser",
    Verifier: "assembly verifier",
}
# These two are no part of the paper, so they are the same in every preset.
_NORMALS = NormalSpec(width=24, layers=4)
_BREAKS = BreakSpec(width=96)


@dataclass(frozen=True)
class Preset:
    encoder: EncoderSpec | BreakEncoderSpec
    denoiser: DenoiserSpec | MatchDenoiserSpec
    verifier: VerifierSpec
    rate: float
    normals: NormalSpec = _NORMALS
    breaks: BreakSpec = _BREAKS


PRESETS = {
    "small": Preset(
        BreakEncoderSpec(width=96, layers=3, shared=8, descriptor=16),
        MatchDenoiserSpec(width=32, layers=2),
        VerifierSpec(width=48, layers=1, heads=4, features=FEATURES),
        rate=3e-3,
    ),
    "paper": Preset(
        PAPER_ENCODER,
        PAPER_DENOISER,
        VerifierSpec(width=256, layers=6, heads=8, features=FEATURES),
        rate=2e-4,
    ),
}


def write_network(path: Path, earlier: tuple[Run, ...], network: Any, run: Run) -> None:
    """In the order of arguments that lets a trainer bind the first two."""
    architecture = {"spec": asdict(network.spec)}
    if isinstance(network, PoseDenoiser):
        architecture["encoder"] = asdict(network.encoder.spec)
    if isinstance(network, MatchDenoiser):
        architecture["break_encoder"] = asdict(network.encoder.spec)
    ModelFile(_KINDS[type(network)], architecture, half_weights(network), (*earlier, run)).write(path)


def history_of(path: Path, network_type: type) -> tuple[Run, ...]:
    return ModelFile.read(path, _KINDS[network_type]).history


def writer_after(start: Path | None, network: Any, path: Path) -> Callable[[Any, Run], None]:
    """Writes a network to `path`, with the history of the file that its training started from."""
    return partial(write_network, path, () if start is None else history_of(start, type(network)))


def read_encoder(path: Path) -> Encoder:
    return _read(path, Encoder, EncoderSpec)


def read_break_encoder(path: Path) -> BreakEncoder:
    return _read(path, BreakEncoder, BreakEncoderSpec)


def read_denoiser(path: Path = SHIPPED_DENOISER) -> Denoiser:
    file = ModelFile.read(path, _KINDS[PoseDenoiser])
    sizes = file.architecture
    network: Denoiser
    if "break_encoder" in sizes:
        network = MatchDenoiser(BreakEncoderSpec(**sizes["break_encoder"]), MatchDenoiserSpec(**sizes["spec"]))
    else:
        network = PoseDenoiser(EncoderSpec(**sizes["encoder"]), DenoiserSpec(**sizes["spec"]))
    file.load_into(network)
    return network.eval()


def read_verifier(path: Path = SHIPPED_VERIFIER) -> Verifier:
    return _read(path, Verifier, VerifierSpec)


def read_normals(path: Path = SHIPPED_NORMALS) -> NormalNetwork:
    return _read(path, NormalNetwork, NormalSpec)


def read_breaks(path: Path = SHIPPED_BREAKS) -> BreakNetwork:
    return _read(path, BreakNetwork, BreakSpec)


def _read(path: Path, network_type: type, spec_type: type) -> Any:
    file = ModelFile.read(path, _KINDS[network_type])
    network = network_type(spec_type(**file.architecture["spec"]))
    file.load_into(network)
    return network.eval()
