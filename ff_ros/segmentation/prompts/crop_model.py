"""An image-text model such as SigLIP, which says how well a picture of one object matches a phrase."""

import hashlib
from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from ff_ros.geometry.transforms import unit
from ff_ros.runtime.hardware import inference_precision
from ff_ros.runtime.pretrained import pretrained

CROP_MODEL_TYPES = ("siglip",)
# The model's own scores do not tell an absent thing from a poor picture. So a phrase competes with everyday names.
VOCABULARY = """
object, table, floor, wall, shadow, box, cardboard box, cereal box, carton, can, tin of food, bottle, spray bottle,
jar, tube, packet, bag, cup, mug, drinking glass, bowl, plate, pot, pan, jug, kettle, lid, tray, basket, bin, vase,
cutlery, kitchen utensil, sponge, cloth, towel, soap, brush, roll of paper, fruit, vegetable, apple, orange, banana,
potato, bread, egg, sweets, plant, book, sheet of paper, pen, scissors, stapler, roll of tape, phone, laptop,
monitor, keyboard, computer mouse, remote control, camera, headphones, cable, charger, battery, circuit board, lamp,
clock, hand tool, hammer, screwdriver, pliers, power drill, clamp, screw, gear, pipe, metal part, plastic part,
piece of wood, block, stone, ball, toy, figurine, stuffed animal, shoe, hat, glove, glasses, wallet, keys, candle,
chair, robot arm, hand
"""
TRUE_RIVALS = 4  # so many of those may fit better than a true phrase: a mug is also a pot and an object
SYNONYM_COSINE = 0.96  # a name this near the phrase, as "cup" is to "mug", speaks for it
EVEN_MARGIN, MARGIN_SCALE = 1.5, 2.0  # logits over the next rival that score 0.5, and that add one to the score's logit
SAME_KIND_MARGIN = 3.0  # logits: an object that matches a phrase so much worse than the best is something else
CROP_SIDES = (1.3, 1.2)  # of the mask's longer side: with its surroundings, and alone on grey
GREY = 200
MASK_SLACK_PX = 3
BATCH = 8
MOST_REMEMBERED = 512


class CropModel:
    def __init__(self, name: str, device: torch.device) -> None:
        self._device, self._precision = device, inference_precision(device)
        self._model = pretrained("AutoModel", name, use_safetensors=True, dtype=self._precision).to(device).eval()
        self._tokenizer = pretrained("PreTrainedTokenizerFast", name)  # SigLIP's own class needs sentencepiece
        self._logit_scale = float(self._model.logit_scale.detach().float().exp())
        self._by_picture: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self._rival_embeddings = self._embed_phrases([word.strip() for word in VOCABULARY.split(",")])
        self._last_phrases: tuple[list[str], np.ndarray] = [], np.zeros(0)

    def embed(self, color: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """A unit vector for the object at `pixels`, flat indices in the colour image."""
        crops = _crops(color, pixels, self._model.config.vision_config.image_size)
        key = hashlib.blake2b(crops.tobytes()).digest()
        if key not in self._by_picture:
            values = torch.from_numpy(crops).to(self._device).permute(0, 3, 1, 2) / 127.5 - 1
            self._by_picture[key] = unit(_pooled(self._model.vision_model, values.to(self._precision)).sum(0))
            if len(self._by_picture) > MOST_REMEMBERED:
                self._by_picture.popitem(last=False)
        return self._by_picture[key]

    def scores(self, embeddings: np.ndarray, phrases: list[str]) -> np.ndarray:
        """(objects, phrases) from 0 to 1, and 0 where another object matches that phrase far better."""
        if phrases != self._last_phrases[0]:
            self._last_phrases = phrases, self._embed_phrases(phrases)
        margins = self._logit_scale * embeddings @ self._last_phrases[1].T
        rivals = self._logit_scale * embeddings @ self._rival_embeddings.T
        for column, phrase in enumerate(self._last_phrases[1]):
            is_synonym = self._rival_embeddings @ phrase > SYNONYM_COSINE
            best = np.maximum(margins[:, column], rivals[:, is_synonym].max(1, initial=-np.inf))
            margins[:, column] = best - np.sort(rivals[:, ~is_synonym], axis=1)[:, -1 - TRUE_RIVALS]
        return expit((margins - EVEN_MARGIN) / MARGIN_SCALE) * (margins > margins.max(0) - SAME_KIND_MARGIN)

    def _embed_phrases(self, phrases: list[str]) -> np.ndarray:
        length = self._model.config.text_config.max_position_embeddings  # it was trained with this padding
        sentences = [f"a photo of a {phrase}." for phrase in phrases]
        tokens = self._tokenizer(
            sentences, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        batches = tokens.input_ids.to(self._device).split(BATCH)
        return np.concatenate([_pooled(self._model.text_model, batch) for batch in batches])


@torch.inference_mode()
def _pooled(tower: Any, inputs: torch.Tensor) -> np.ndarray:
    return unit(tower(inputs).pooler_output.float().cpu().numpy())


def _crops(color: np.ndarray, pixels: np.ndarray, side: int) -> np.ndarray:
    """(2, side, side, 3). Surroundings help with small things, and hide what stands behind its neighbours."""
    mask = np.zeros(color.shape[:2], bool)
    mask.flat[pixels] = True
    rows, columns = np.nonzero(mask)
    mask = ndimage.binary_fill_holes(ndimage.binary_dilation(mask, iterations=MASK_SLACK_PX))
    x, y = (columns.min() + columns.max()) / 2, (rows.min() + rows.max()) / 2
    crops = []
    for image, share in zip((color, np.where(mask[..., None], color, np.uint8(GREY))), CROP_SIDES, strict=True):
        half = share * max(int(np.ptp(rows)), int(np.ptp(columns)), 16) / 2
        window = Image.fromarray(image).crop((round(x - half), round(y - half), round(x + half), round(y + half)))
        crops.append(np.asarray(window.resize((side, side), Image.Resampling.BICUBIC)))
    return np.stack(crops)
