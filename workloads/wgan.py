"""The Wasserstein GAN with a gradient penalty."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from robustness import InputError, Metric, Point, Scoring, Workload

from . import datasets, inception, models
from .batches import batch_rows, sent, steps_per_epoch
from .sample_quality import FrechetReference, inception_score
from .scorers import Classifier, in_unit_range, pretrained_scorer, timm_weights

Draw = tuple[Tensor, Tensor, Tensor]

_MODELS = {
    "mlp": (models.mlp_generator, models.mlp_critic),
    "dcgan": (models.dcgan_generator, models.dcgan_critic),
}
_DCGAN_SIZE = 32
_WEIGHT_FILES = (".safetensors", ".pth", ".pt", ".bin")


class WGANSettings(datasets.ImageSettings):
    model: Literal["mlp", "dcgan"] = "mlp"
    latent: PositiveInt = 16
    penalty: NonNegativeFloat = 1.0
    penalty_norm: Literal["image", "pixel"] = "image"
    scorer: str = "classifier"
    scorer_weights: Path | None = None
    eval_samples: int = Field(1000, ge=2)
    eval_splits: PositiveInt = 10
    reference_samples: int = Field(10_000, ge=2)

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_depend(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = ({"latent": 50} if given.get("model") == "dcgan" else {}) | given
        if isinstance(scorer := given.get("scorer"), str):
            given["scorer"] = scorer.removeprefix("timm/")
            if scorer.endswith(_WEIGHT_FILES):
                stem = Path(scorer).stem
                name = inception.NAME if inception.NAME in stem else stem
                given |= {"scorer": name, "scorer_weights": scorer}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        datasets.check_width(self.width, 64 if self.model == "mlp" else 2, self.model)
        if self.model == "dcgan" and self.image_size not in (None, _DCGAN_SIZE):
            raise ValueError(f"dcgan draws {_DCGAN_SIZE}×{_DCGAN_SIZE}; leave `image_size` out")
        if self.scorer == "classifier" and self.scorer_weights:
            raise ValueError("`scorer_weights` needs `scorer` to name their timm model")
        if self.eval_samples < 2 * self.eval_splits:
            raise ValueError("`eval_samples` must give each of `eval_splits` at least 2 images")
        return self


class WGANGP(Workload):
    """x is the generator and y the critic D, and the generator gets nothing from the penalty:

    f = E D(real) − E D(fake) − penalty · E(‖∇D(mix)‖ − 1)²
    """

    revision = 1
    traceable = True
    one_loss = True
    Settings = WGANSettings
    same_shapes = ("data_seed", "penalty")

    @classmethod
    def scoring(cls, settings: WGANSettings) -> Scoring:
        metrics = {
            "inception_score": Metric(label="inception score", direction="max"),
            "frechet_distance": Metric(label="Fréchet distance", direction="min"),
        }
        scorer = settings.scorer
        if scorer == "classifier":
            scorer = f"a classifier trained on {settings.dataset}"
        elif settings.scorer_weights:
            scorer = f"{scorer} with the weights in {settings.scorer_weights.name}"
        return Scoring("inception_score", metrics, scorer)

    @classmethod
    def load(cls, settings: WGANSettings) -> dict[str, np.ndarray]:
        size = _DCGAN_SIZE if settings.model == "dcgan" else settings.image_size
        pixels, labels = datasets.load(settings, "train", size)
        if settings.scorer != "classifier":
            return {
                "images": pixels,
                "scorer": timm_weights(settings.scorer, settings.scorer_weights),
            }
        classes, labels = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"{settings.path} has only one class, so no classifier can be trained on it; "
                "name a timm model as `scorer`"
            )
        return {"images": pixels, "labels": labels}

    @classmethod
    def derive(cls, settings: WGANSettings, data: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if "scorer" in data:
            return {}
        weights = Classifier.trained_weights(data["images"], data["labels"], settings.data_seed)
        return {"scorer": weights}

    @classmethod
    def length(cls, settings: WGANSettings, data: dict[str, np.ndarray]) -> int:
        steps_per_epoch(len(data["images"]), settings.batch_size)
        return super().length(settings, data)

    def __init__(
        self, settings: WGANSettings, data: dict[str, np.ndarray], device: torch.device
    ) -> None:
        super().__init__(settings, {"images": data["images"]}, device)
        shape = data["images"].shape[1:]
        generator, critic = _MODELS[settings.model]
        self.generator = models.Network(lambda: generator(shape, settings.width, settings.latent))
        self.critic = models.Network(lambda: critic(shape, settings.width))
        self.scorer: torch.nn.Module
        if settings.scorer != "classifier":
            self.scorer = pretrained_scorer(settings.scorer, data["scorer"]).to(device)
        # `check` only takes steps, and derives none.
        elif "scorer" in data:
            self.scorer = Classifier.restored(data["scorer"], shape).to(device, self.dtype)
        tiny = settings.scorer == "classifier" and settings.model == "mlp"
        self._scored_at_once = 1000 if tiny else 100

    def init(self) -> Point:
        generator, buffers = self.generator.init()
        return Point(generator, self.critic.init()[0], buffers)

    def draws(self, generator: torch.Generator) -> Iterator[Draw]:
        images, size = self.data["images"], self.settings.batch_size
        on_host = (
            (
                rows,
                torch.randn(size, self.settings.latent, generator=generator),
                torch.rand(size, 1, 1, 1, generator=generator),
            )
            for rows in batch_rows(len(images), size, generator)
        )
        for rows, latent, mixing in sent(on_host, self, WGANGP):
            yield in_unit_range(images[rows], self.dtype), latent, mixing

    def objective(self, point: Point, draw: Draw) -> Tensor:
        real, latent, mixing = draw
        critic = functools.partial(self.critic, point.y)
        fake = self.generator(point.x | point.buffers, latent)
        f = critic(real).mean() - critic(fake).mean()
        if not self.settings.penalty:
            return f
        mix = mixing * real + (1 - mixing) * fake.detach()
        slope, _ = self.grad_and_value(lambda images: critic(images).sum())(mix)
        over = (1, 2, 3) if self.settings.penalty_norm == "image" else 1
        norm = torch.linalg.vector_norm(slope, dim=over)
        return f - self.settings.penalty * (norm - 1).square().mean()

    def objective_for_x(self, point: Point, draw: Draw) -> Tensor:
        return -self.critic(point.y, self.generator(point.x | point.buffers, draw[1])).mean()

    def _generated(self, point: Point, count: int) -> Iterator[Tensor]:
        latent = self.placed(torch.randn(count, self.settings.latent))
        for part in latent.split(self._scored_at_once):
            yield self.generator(point.x | point.buffers, part, training=False)

    @functools.cached_property
    def _reference(self) -> FrechetReference:
        images = self.data["images"]
        generator = torch.Generator().manual_seed(self.settings.data_seed)
        rows = torch.randperm(len(images), generator=generator)[: self.settings.reference_samples]
        parts = (
            in_unit_range(images[part], self.dtype) for part in rows.split(self._scored_at_once)
        )
        return FrechetReference(torch.cat([self.scorer(part)[0] for part in parts]))

    def evaluate(self, point: Point) -> dict[str, Tensor]:
        outputs = map(self.scorer, self._generated(point, self.settings.eval_samples))
        features, logits = map(torch.cat, zip(*outputs, strict=True))
        return {
            "inception_score": inception_score(logits, self.settings.eval_splits),
            "frechet_distance": self._reference.distance(features),
        }

    def samples(self, point: Point) -> Tensor:
        return (torch.cat(list(self._generated(point, 36))) + 1) / 2
