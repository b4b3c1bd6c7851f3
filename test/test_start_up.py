"""The check of a GPU at start-up. Pipelines on the CPU, some of them spoilt, stand for the ways to use one."""

import numpy as np
import pytest
import torch

from ff_ros import Pipeline
from ff_ros.warm_up import capture_graphs, first_that_agrees


def sound():
    return Pipeline(device="cpu", max_views=2)


def failing():
    raise RuntimeError("CUDA error: an illegal memory access\nand advice")


def with_denoiser(logit):
    pipeline = sound()
    pipeline.predictor._denoise = lambda _evidence, noisy, _snr: torch.full_like(noisy, logit)
    return pipeline


def blind():
    pipeline = sound()
    for weight in pipeline._segmenter._by_depth._network.parameters():
        weight.data.fill_(np.nan)
    return pipeline


def test_the_first_way_is_taken_in_silence_if_it_agrees(pipeline):
    chosen, note = first_that_agrees({"graphed": sound, "plain": failing}, pipeline)
    assert (chosen.settings, note) == (sound().settings, "")


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [
        (failing, "fails (CUDA error: an illegal memory access)"),
        (lambda: with_denoiser(9.0), "mm from the CPU's"),
        (lambda: with_denoiser(np.nan), "the GPU"),
        (blind, "the GPU"),
    ],
)
def test_a_way_that_fails_or_differs_is_named_and_passed_over(pipeline, spoilt, words):
    chosen, note = first_that_agrees({"graphed": spoilt, "plain": sound}, pipeline)
    assert chosen is not None
    assert note.startswith("using the GPU plain: graphed, ")
    assert words in note


def test_the_cpu_is_used_where_no_way_works(pipeline):
    chosen, note = first_that_agrees({"graphed": failing, "plain": failing}, pipeline)
    assert (chosen, note.startswith("using the CPU"), note.count("fails")) == (None, True, 2)


def test_a_graph_is_captured_for_every_size_of_batch_and_number_of_views():
    pipeline, shapes = sound(), set()

    def replayed(noise, depth, *_):
        shapes.add((len(noise), *depth.shape[:2]))
        return torch.zeros(len(depth), *noise.shape[2:])

    pipeline.configure(pipeline.settings.model_copy(update={"samples": 1}))
    pipeline.predictor.replayed = replayed
    capture_graphs(pipeline)
    assert shapes == {(steps, batch, views) for steps in (1, 8) for batch in (1, 2, 4, 8) for views in (1, 2)}
