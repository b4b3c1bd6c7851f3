import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from ff_ros import Camera, Frame, InputError, Pipeline, read_frame
from ff_ros.segmentation.masks import Masks
from ff_ros.segmentation.prompts.crop_model import CropModel
from ff_ros.segmentation.prompts.naming import Namer
from ff_ros.segmentation.prompts.text_models import DetectorWithSam, closest_phrase, lang_sam_detections

DETR, SAM, SIGLIP = "facebook/detr-resnet-50", "facebook/sam2.1-hiera-tiny", "google/siglip-base-patch16-224"


def test_a_label_that_is_no_phrase_becomes_the_closest():
    assert closest_phrase("red mug [SEP]", ["bottle", "mug", "big red mug"]) == "big red mug"


@pytest.mark.parametrize("count", [0, 1, 3])
def test_lang_sam_answers_of_any_length_are_read(count):
    masks = np.ones((count, 4, 5), np.float32).squeeze() if count else []
    found = lang_sam_detections({"scores": np.full(count, 0.9).squeeze(), "labels": ["mug"] * count, "masks": masks})
    assert [(each.name, each.mask.shape) for each in found] == [("mug", (4, 5))] * count


def test_a_prompt_needs_colour(frame):
    with pytest.raises(InputError, match="needs a colour image"):
        Pipeline(prompt="mug").complete(replace(frame, labels=None, color=None))


class NumberingModel:
    """Names the first crop that it embeds by the first phrase, and all later ones by the second."""

    embedded = 0

    def embed(self, _color, _pixels):
        self.embedded += 1
        return np.eye(2)[int(self.embedded > 1)]

    def scores(self, embeddings, _phrases):
        return embeddings


def test_a_like_thing_in_the_place_of_one_that_left_is_named_afresh():
    labels = np.zeros((120, 160), np.int32)
    labels[40:80, 60:100] = 1
    namer, camera = Namer(NumberingModel(), None), Camera(160, 120, 200.0, 200.0, 80.0, 60.0)

    def names(labels):
        frame = Frame((1 - 0.1 * labels).astype(np.float32), camera, color=np.zeros((120, 160, 3), np.uint8))
        return list(namer.choose(Masks(labels, 0.0), frame, ["salt", "sugar"], 0.5).names.values())

    shown = [labels, labels, 0 * labels, 0 * labels, labels]
    assert list(map(names, shown)) == [["salt"], ["salt"], [], [], ["sugar"]]


@pytest.fixture(scope="module")
def transformers():
    module = pytest.importorskip("transformers")
    try:
        for name in (DETR, SAM, SIGLIP):
            module.AutoConfig.from_pretrained(name)
    except OSError:
        pytest.skip("the model hub cannot be reached")
    return module


def test_a_named_object_is_found_in_a_real_frame_and_an_absent_one_is_not(transformers, shared_data):
    pytest.importorskip("timm", reason="DETR's backbone needs timm")
    frame = read_frame(shared_data / "frames" / "real" / "ycbv_0000", use_labels=True)
    pipeline = Pipeline(prompt="the cup", detector=DETR)
    result = pipeline.complete(replace(frame, labels=None))
    assert [each.label for each in result.objects] == ["cup"]
    mask, mug = result.labels > 0, frame.labels == 14
    assert (mask & mug).sum() / (mask | mug).sum() > 0.75
    pipeline.configure(pipeline.settings.model_copy(update={"prompt": "giraffe"}))
    assert pipeline.complete(replace(frame, labels=None)).objects == []


def test_a_slow_text_model_does_not_stall_the_stream(transformers, shared_data):
    pytest.importorskip("timm", reason="DETR's backbone needs timm")
    frame = read_frame(shared_data / "frames" / "real" / "ycbv_0000")
    pipeline, served = Pipeline(prompt="cup", detector=DETR, live=True), 0
    while not (result := pipeline.update(replace(frame, stamp=float(served)))).objects and served < 600:
        served += 1
        time.sleep(0.3)
    assert served > 1
    assert [each.label for each in result.objects] == ["cup"]
    assert result.masks_stamp < served


def test_grounding_dino_runs_from_a_folder(transformers, tmp_path, frame):
    """A tiny model with random weights: this tests the code path, not the model."""
    words = ["[PAD]", *(f"[unused{n}]" for n in range(99)), "[UNK]", "[CLS]", "[SEP]", "[MASK]", "mug", "bottle"]
    words += [f"w{n}" for n in range(1012 - len(words))] + ["."]  # the model knows BERT's id for the full stop
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4]),
        text_config={"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": len(words)},
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        num_queries=3,
    )
    torch.manual_seed(0)
    transformers.GroundingDinoForObjectDetection(config).save_pretrained(tmp_path)
    images = transformers.GroundingDinoImageProcessorPil(size={"shortest_edge": 96, "longest_edge": 128})
    transformers.GroundingDinoProcessor(images, tokenizer).save_pretrained(tmp_path)
    model = DetectorWithSam(str(tmp_path), SAM, torch.device("cpu"))
    detections = model.detect(frame.color, "Mug. The bottle", 0.0)
    assert [each.mask.shape for each in detections] == [(480, 640)] * 3
    assert {each.name for each in detections} <= {"mug", "bottle"}
    assert model.detect(frame.color, "mug", 1.0) == []


def test_siglip_names_real_objects_in_a_stream_and_embeds_each_once(transformers, shared_data, monkeypatch):
    frame = read_frame(shared_data / "frames" / "real" / "ycbv_0002", use_labels=True)
    pipeline, stamps = Pipeline(prompt="the banana", detector=SIGLIP, live=True), iter(range(10_000))

    def look():
        moved = np.roll(frame.color, next(stamps) % 2, axis=1)  # no two images in a row are the same
        result = pipeline.update(replace(frame, labels=None, color=moved, stamp=float(next(stamps))))
        return result, {
            each.label: np.bincount(frame.labels[result.labels == each.id]).argmax() for each in result.objects
        }

    assert look()[0].masks_pending
    deadline = time.monotonic() + 300
    while (answer := look())[0].masks_stamp != answer[0].frame.stamp and time.monotonic() < deadline:
        time.sleep(0.5)
    assert answer[1] == {"banana": 10}

    monkeypatch.delattr(CropModel, "embed")
    for prompt, wanted in ("mustard bottle. marker", {"mustard bottle": 5, "marker": 18}), ("teddy bear", {}):
        pipeline.configure(pipeline.settings.model_copy(update={"prompt": prompt}))
        result, found = look()
        assert (found, result.masks_pending) == (wanted, False)
