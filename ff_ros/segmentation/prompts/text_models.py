"""Boxes from a detector and masks from SAM 2, through `transformers` or `lang_sam`. Both are optional installs."""

import re
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image

from ff_ros.errors import InputError
from ff_ros.runtime.pretrained import normalised_square, optional, pretrained

MOST_BOXES = 32


@dataclass(frozen=True)
class Detection:
    name: str
    score: float
    mask: np.ndarray  # bool, over the colour image


class TextModel(Protocol):
    def detect(self, color: np.ndarray, prompt: str, min_score: float) -> list[Detection]: ...


def load_text_model(detector: str, mask_model: str, device: torch.device) -> TextModel:
    return LangSam(device) if detector == "lang_sam" else DetectorWithSam(detector, mask_model, device)


def phrases_of(prompt: str) -> list[str]:
    """In lower case, and without a leading article."""
    parts = (" ".join(part.split()) for part in re.split(r"[.,;?!]", prompt.lower()))
    return [re.sub(r"^(the|an?) ", "", part) for part in parts if part]


def closest_phrase(label: str, phrases: list[str]) -> str:
    """For a detector's label, which may be a part of a phrase, or run over several."""
    words = set(re.findall(r"\w+", label))
    return max(phrases, key=lambda phrase: len(words & set(phrase.split())) / len(words | set(phrase.split())))


class DetectorWithSam:
    """A detector that reads text, such as Grounding DINO, or one with fixed classes, such as DETR."""

    def __init__(self, detector: str, mask_model: str, device: torch.device) -> None:
        self._device = device
        config = pretrained("AutoConfig", detector)
        self._reads_text = type(config) in optional("transformers").MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
        kind = "AutoModelForZeroShotObjectDetection" if self._reads_text else "AutoModelForObjectDetection"
        self._detector = pretrained(kind, detector, use_safetensors=True).to(device).eval()
        self._prepare = pretrained("AutoProcessor" if self._reads_text else "AutoImageProcessor", detector)
        self._sam = pretrained("Sam2Model", mask_model, use_safetensors=True).to(device).eval()

    @torch.inference_mode()
    def detect(self, color: np.ndarray, prompt: str, min_score: float) -> list[Detection]:
        find = self._boxes_by_text if self._reads_text else self._boxes_by_class
        found = find(Image.fromarray(color), phrases_of(prompt), min_score)
        boxes = sorted(found, key=lambda box: -box[1])[:MOST_BOXES]
        if not boxes:
            return []
        masks = self._masks(color, torch.stack([corners for _, _, corners in boxes]))
        return [Detection(name, score, mask) for (name, score, _), mask in zip(boxes, masks, strict=True)]

    def _boxes_by_text(
        self, image: Image.Image, phrases: list[str], least: float
    ) -> list[tuple[str, float, torch.Tensor]]:
        inputs = self._prepare(images=image, text=[phrases], return_tensors="pt").to(self._device)
        outputs = self._detector(**inputs)
        (found,) = self._prepare.post_process_grounded_object_detection(
            outputs, threshold=least, target_sizes=[image.size[::-1]], text_labels=[phrases]
        )
        names = found["text_labels"]
        if "grounding" in self._detector.config.model_type:  # it scores tokens, and labels a box with all good ones
            chances, tokens = outputs.logits[0].sigmoid(), inputs["input_ids"][0]
            is_stop = tokens == self._prepare.tokenizer.convert_tokens_to_ids(".")
            phrase_of_token = (is_stop.cumsum(0) - is_stop.long()).clamp(max=len(phrases) - 1)
            best_tokens = chances[chances.amax(1) > least, : len(tokens)].argmax(1)
            names = [phrases[index] for index in phrase_of_token[best_tokens].tolist()]
        return list(zip(names, found["scores"].tolist(), found["boxes"], strict=True))

    def _boxes_by_class(
        self, image: Image.Image, phrases: list[str], least: float
    ) -> list[tuple[str, float, torch.Tensor]]:
        classes = {index: name.lower() for index, name in self._detector.config.id2label.items()}
        if unknown := [phrase for phrase in phrases if phrase not in classes.values()]:
            raise InputError(
                f"this detector has no class {unknown[0]!r}; it has {', '.join(sorted({*classes.values()}))}"
            )
        outputs = self._detector(**self._prepare(images=image, return_tensors="pt").to(self._device))
        (found,) = self._prepare.post_process_object_detection(outputs, least, target_sizes=[image.size[::-1]])
        names = [classes[index] for index in found["labels"].tolist()]
        boxes = zip(names, found["scores"].tolist(), found["boxes"], strict=True)
        return [box for box in boxes if box[0] in phrases]

    def _masks(self, color: np.ndarray, boxes: torch.Tensor) -> np.ndarray:
        (height, width), side = color.shape[:2], self._sam.config.prompt_encoder_config.image_size
        pixels = normalised_square(color, side).to(self._device)
        boxes = boxes * boxes.new_tensor([side / width, side / height] * 2)
        logits = self._sam(pixel_values=pixels, input_boxes=boxes[None], multimask_output=False)
        full = torch.nn.functional.interpolate(logits.pred_masks[0], (height, width), mode="bilinear")
        return (full[:, 0] > 0).cpu().numpy()


class LangSam:
    def __init__(self, device: torch.device) -> None:
        self._model = optional("lang_sam").LangSAM(device=device)

    def detect(self, color: np.ndarray, prompt: str, min_score: float) -> list[Detection]:
        phrases = phrases_of(prompt)
        (found,) = self._model.predict([Image.fromarray(color)], [". ".join(phrases) + "."], box_threshold=min_score)
        return [
            replace(detection, name=closest_phrase(detection.name, phrases)) for detection in lang_sam_detections(found)
        ]


def lang_sam_detections(found: dict[str, Any]) -> list[Detection]:
    """lang_sam gives a list for no masks, and drops the leading axis for one."""
    scores, masks = np.atleast_1d(found["scores"]), np.asarray(found["masks"])
    if masks.size == 0:
        return []
    names, masks = found.get("text_labels", found["labels"]), masks.reshape(len(scores), *masks.shape[-2:])
    return [
        Detection(str(name), float(score), mask > 0) for name, score, mask in zip(names, scores, masks, strict=True)
    ]
