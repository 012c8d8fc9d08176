"""The config for images, and a run on the training pair of a folder."""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.labels import class_numbers
from nunn.errors import DataError, NunnError
from nunn.images.augment import Augmented, Distortion
from nunn.images.folders import Images, has_test_pair, read_images
from nunn.images.model import ImageModel, check_shape, image_outcome
from nunn.images.pixels import Pixels
from nunn.limits import MAX_CLASSES
from nunn.models.layers import Layer
from nunn.notices import Notice
from nunn.runs.config import FIXED_KEYS, RunConfig
from nunn.runs.job import FitArguments, Labels, Split
from nunn.runs.review import Review, Scored, review
from nunn.runs.run import Run, refuse_oversized
from nunn.runs.runner import Runner
from nunn.runs.splits import RowStructure, label_encode
from nunn.runs.warm_start import KeptSettings
from nunn.training.driver import Stopping

OPTIMIZER = {"name": "adamw", "learning_rate": 3e-3, "weight_decay": 0.05}
MIN_STEPS, MAX_EPOCHS_FOR_THEM = 1000, 100
WARM_START_PEAK = 0.3
USUAL_VALIDATION = 0.1  # the share to hold out, where some images are needed


class Defaults(NamedTuple):
    """What a config may override."""

    hidden: tuple[int, ...]
    epochs: int
    batch_size: int


PLAIN = Defaults((512,), epochs=12, batch_size=100)
AUGMENTED = Defaults((512, 256), epochs=50, batch_size=200)  # which repay more of both


class ImageConfig(RunConfig):
    """With `augment`, the images are distorted anew in every epoch."""

    augment: Distortion | None = None

    @property
    def defaults(self) -> Defaults:
        return AUGMENTED if self.augment else PLAIN

    def default_image_arguments(self, rows: int) -> FitArguments:
        """The defaults for so many images. A small set gets more epochs."""
        batch_size = self.batch_size or self.defaults.batch_size
        enough = min(MAX_EPOCHS_FOR_THEM, MIN_STEPS * batch_size // rows)
        return FitArguments(max(self.defaults.epochs, enough), batch_size, "cosine")


class _Unlearned(NamedTuple):
    """Images that are only there to be scored."""

    name: str
    images: Images
    numbers: Array  # in their file

    @classmethod
    def of_all(cls, name: str, images: Images) -> "_Unlearned":
        return cls(name, images, np.arange(len(images.labels)))

    def scored(self, model: ImageModel) -> Scored:
        outcome = image_outcome(model, *self.images)
        return Scored(self.name, outcome, lambda place: f"image {self.numbers[place]}")


def _checksums(images: Images) -> Array:
    """One for each image's pixels."""
    return np.array([zlib.crc32(image.data) for image in images.pixels])


def _past_of(model: ImageModel | None) -> KeptSettings:
    """It is among the notes, which a user may have changed."""
    noted = model.notes.get("past") if model else None
    return (
        KeptSettings(settings=noted.get("settings", {}))
        if isinstance(noted, dict)
        else KeptSettings()
    )


class ImageRun(Run[ImageModel]):
    """One network. The folder's test pair is only scored, once training has ended."""

    def __init__(
        self,
        folder: Path,
        config: ImageConfig,
        validation: float | Path | None = None,
        start: ImageModel | None = None,
    ) -> None:
        """`validation` is a share of the images, or another folder. `start` is for a warm start."""
        super().__init__()
        self.folder = folder
        self.config = config = config.for_warm_start(_past_of(start))
        self.images = read_images(folder, "train")
        self.model = self._copy_of(start) if start else self._new_model()
        self._start_bytes = start.network().parameters.tobytes() if start else b""
        self._check(self.images)
        config.check_class_weight(self.model.classes or ())
        self._test = self._read_test_pair()
        # A saved model may have learned any of these images, so they give it no score unasked.
        self._scores_held_out = validation is not None or not start
        if validation is None and (config.patience or not (self._test or start)):
            validation = USUAL_VALIDATION
        self.model.notes["past"] = KeptSettings.of(config).model_dump(exclude_none=True)
        self._held_out = None
        if isinstance(validation, Path):
            self._check(images := read_images(validation, "test"))
            self._held_out = _Unlearned.of_all("the validation images", images)
        elif validation:
            self._held_out = self._set_aside(validation)
        defaults = config.default_image_arguments(len(self.images.labels))
        if start:
            defaults = defaults._replace(schedule=config.warm_start_schedule(WARM_START_PEAK))
        labels = Labels("label", None, self.model.classes)
        held_out = self._validation if self._held_out else None
        Stopping(patience=config.patience).require_validation(held_out is not None)
        self.jobs = [config.fit_job("1", labels, self.model, defaults, self._training, held_out)]

    def _copy_of(self, start: ImageModel) -> ImageModel:
        self.config.refuse(FIXED_KEYS, "a model that is trained already")
        return self.config.copy_for_warm_start(start, self.config.backend)

    def _check(self, images: Images) -> None:
        check_shape(self.model, images.pixels)
        classes = self.model.classes or range(self.model.sizes[-1])
        if unknown := sorted(set(images.labels.tolist()) - set(classes)):
            raise DataError(
                f"the label {unknown[0]} is none of the model's classes, {list(classes)!r:.200}: "
                "leave out those images, or train a new model with them"
            )

    def _read_test_pair(self) -> _Unlearned | None:
        if not has_test_pair(self.folder):
            return None
        try:
            self._check(images := read_images(self.folder, "test"))
        except NunnError as error:
            self.notices.append(Notice(f"The test pair will not be scored, since {error}"))
            return None
        return _Unlearned.of_all("the test images", images)

    def _set_aside(self, share: float) -> _Unlearned | None:
        """A share of the images. Copies of an image stay on one side."""
        structure = RowStructure(label_encode(_checksums(self.images)))
        masks = structure.hold_out(share, label_encode(self.images.labels), self.config.seed)
        numbers = np.flatnonzero(masks.test)
        if len(numbers) == 0:
            return None
        held = self.images.take(numbers)
        self.images = self.images.take(np.flatnonzero(masks.train))
        return _Unlearned("the validation images", held, numbers)

    def _new_model(self) -> ImageModel:
        pixels, labels = self.images
        classes = np.unique(labels).tolist()
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise DataError(
                f"{self.folder} needs 2 to {MAX_CLASSES:,} different labels, not {len(classes):,}"
            )
        config = self.config
        hidden = [Layer(size, "relu") for size in config.defaults.hidden]
        layers = [*hidden, Layer(len(classes), "softmax")]
        definition = config.definition(pixels[0].size, layers, OPTIMIZER, classes)
        refuse_oversized([definition], "use smaller layers")
        model = ImageModel(**config.arguments(definition), image_shape=pixels.shape[1:])
        model.notes["image_shape"] = list(model.image_shape)  # as the file format documents
        return model

    def _training(self) -> Split:
        split = self._split(self.images)
        if not self.config.augment:
            return split
        return split._replace(x=Augmented(self.images.pixels, **self.config.augment.model_dump()))

    def _validation(self) -> Split:
        assert self._held_out
        return self._split(self._held_out.images)

    def _split(self, images: Images) -> Split:
        model = self.model
        numbers = class_numbers(images.labels, model.classes, model.sizes[-1])
        weights = self.config.row_weights(model.classes or range(model.sizes[-1]), numbers)
        return Split(Pixels(images.pixels, model.dtype), images.labels, weights)

    def _train(self, runner: Runner) -> None:
        runner.fit_one(self.jobs[0])

    def fingerprint(self) -> int:
        checksum = zlib.crc32(self.images.labels.data, zlib.crc32(self._start_bytes))
        if self._held_out:
            checksum = zlib.crc32(_checksums(self._held_out.images).data, checksum)
        return zlib.crc32(self.images.pixels.data, checksum)

    def reviews(self) -> list[Review]:
        held_out = self._held_out if self._scores_held_out else None
        sets = [each for each in (held_out, self._test) if each]
        held_out_loss = self.model.cost(*self._split(sets[0].images)) if sets else np.nan
        sets = sets or [_Unlearned.of_all("the training images", self.images)]
        scored = [each.scored(self.model) for each in sets]
        histories = dict(zip(self.jobs, self.histories, strict=True))
        return [review(scored, histories, held_out_loss=held_out_loss)]

    def predict_some(self, model: ImageModel) -> bytes:
        return model.predict(Pixels(self.images.pixels[:256], model.dtype)).tobytes()

    def summary(self) -> dict[str, Any]:
        return super().summary() | self.config.model_dump(include={"augment"}, exclude_none=True)
