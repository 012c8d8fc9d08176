"""The recipe for images, and a run on the training pair of a folder."""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nunn.errors import DataError, MissingFileError
from nunn.images.augment import Augmented, Distortion
from nunn.images.folders import read_images
from nunn.images.model import ImageModel, image_outcome
from nunn.images.pixels import Pixels
from nunn.limits import MAX_CATEGORIES
from nunn.models.layers import Layer
from nunn.runs.member import FitArguments, Member, Split
from nunn.runs.recipe import Recipe, hold_out
from nunn.runs.run import Run, Scored, Trainer, refuse_oversized
from nunn.training.history import History

OPTIMIZER = {"name": "adamw", "learning_rate": 3e-3, "weight_decay": 0.05}
LEAST_STEPS, MOST_EPOCHS_FOR_THEM = 1000, 100
SHARE_FOR_PATIENCE = 0.1


class Defaults(NamedTuple):
    """What a recipe may override."""

    hidden: tuple[int, ...]
    epochs: int
    batch_size: int


PLAIN = Defaults((512,), epochs=12, batch_size=100)
AUGMENTED = Defaults((512, 256), epochs=50, batch_size=200)  # which repay more of both


class ImageRecipe(Recipe):
    """With `augment`, the images are distorted anew in every epoch."""

    augment: Distortion | None = None

    @property
    def defaults(self) -> Defaults:
        return AUGMENTED if self.augment else PLAIN

    def fit_arguments(self, rows: int) -> FitArguments:
        """A small set gets more epochs."""
        batch_size = self.batch_size or self.defaults.batch_size
        enough = min(MOST_EPOCHS_FOR_THEM, LEAST_STEPS * batch_size // rows)
        return FitArguments(
            epochs=self.epochs or max(self.defaults.epochs, enough),
            batch_size=batch_size,
            shuffle=self.shuffle,
            schedule=self.schedule or "cosine",
            patience=self.patience,
            target_loss=self.target_loss,
        )


class ImageRun(Run[ImageModel]):
    """One network. `validation` is the share of the images to hold out."""

    def __init__(self, folder: Path, recipe: ImageRecipe, validation: float | None = None) -> None:
        super().__init__()
        self.folder = folder
        self.recipe = recipe
        self.images = read_images(folder, "train")
        self.model = self._new_model()
        self.held_out = None
        if validation is None and recipe.patience:
            validation = SHARE_FOR_PATIENCE
        if validation:
            parts = hold_out(len(self.images.labels), validation, recipe.seed)
            self.images, self.held_out = map(self.images.take, parts)
        arguments = recipe.fit_arguments(len(self.images.labels))
        held_out = self._validation if self.held_out else None
        self.members = [Member("1", self.model, arguments, self._training, held_out)]

    def _new_model(self) -> ImageModel:
        pixels, labels = self.images
        classes = np.unique(labels).tolist()
        if not 2 <= len(classes) <= MAX_CATEGORIES:
            raise DataError(
                f"{self.folder} needs 2 to {MAX_CATEGORIES:,} different labels, "
                f"not {len(classes):,}"
            )
        recipe = self.recipe
        hidden = [Layer(size, "relu") for size in recipe.defaults.hidden]
        layers = [*hidden, Layer(len(classes), "softmax")]
        definition = recipe.definition(pixels[0].size, layers, OPTIMIZER, classes)
        refuse_oversized([definition], "use smaller layers")
        model = ImageModel(**recipe.arguments(definition), image_shape=pixels.shape[1:])
        model.notes["image_shape"] = list(model.image_shape)  # as the file format documents
        return model

    def _training(self) -> Split:
        pixels, labels = self.images
        if self.recipe.augment:
            return Split(Augmented(pixels, **self.recipe.augment.model_dump()), labels)
        return Split(Pixels(pixels, self.model.dtype), labels)

    def _validation(self) -> Split:
        assert self.held_out
        return Split(Pixels(self.held_out.pixels, self.model.dtype), self.held_out.labels)

    def _train_members(self, trainer: Trainer) -> list[History]:
        self._take_up(self.members, trainer)
        return [trainer(self.members[0], progress=trainer.supervision.progress)]

    def fingerprint(self) -> int:
        return zlib.crc32(self.images.pixels.data, zlib.crc32(self.images.labels.data))

    def scored(self, *, for_report: bool) -> Scored:
        if self.held_out:
            return Scored("the validation images", [image_outcome(self.model, *self.held_out)])
        if not for_report:
            return Scored("", [])
        try:
            test = read_images(self.folder, "test")
        except MissingFileError:
            return Scored("the training images", [image_outcome(self.model, *self.images)])
        return Scored("the test images", [image_outcome(self.model, *test)])

    def predict_some(self, model: ImageModel) -> bytes:
        return model.predict(Pixels(self.images.pixels[:256], model.dtype)).tobytes()

    def summary(self) -> dict[str, Any]:
        return super().summary() | self.recipe.model_dump(include={"augment"}, exclude_none=True)
