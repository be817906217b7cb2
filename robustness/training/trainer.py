"""The training loop of one pack: steps, evaluations, divergence and checkpoints."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from robustness.optimizers.contract import Optimizer
from robustness.study.descriptions import TaskSettings
from robustness.study.resolved import Params, Result
from robustness.training import evaluation
from robustness.training.checkpoint import Checkpoint
from robustness.training.compiled.examples import CompiledExamples
from robustness.training.compiled.kernels import Kernels
from robustness.training.functional_pack import FunctionalPack
from robustness.training.pack import Pack
from robustness.training.problem import Game, Layout, is_traceable
from robustness.training.randomness import SET_UP_SEED, Stream, seeded, stream_seed
from robustness.training.recovery import explain, is_out_of_memory
from robustness.training.replay import Replays
from robustness.training.torch_pack import TorchPack
from robustness.training.workload import Arrays, Point, Workload

# Divergence is noted on the device in every step, but reading the notes makes a GPU wait.
LOOK_EVERY = 10
# A smaller pack needs a new recording, which only pays once it sheds this many parameters.
_WORTH_DROPPING = 20_000


class Trainer:
    """Trains packs of one task on its workload's device."""

    def __init__(self, workload: Workload, replay: bool = True) -> None:
        self.workload = workload
        self.score = workload.scoring(workload.settings).score
        self.eval_every = workload.settings.eval_every or math.ceil(workload.steps / 10)
        device = workload.device
        self.device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
        self._replays = Replays() if replay else None
        self.notices: list[str] = []
        """What the user should be told about the task, each to follow its label."""
        self.kernels: Kernels | None = None
        self._examples: CompiledExamples | None = None
        self.untrained: dict[int, dict[str, float]] = {}
        """Each seed's metrics at the start, which all its packs share."""

    def compile(self, asked: bool = False) -> None:
        """From now on, compile each step that can be. `asked` says that the user insists."""
        if self.workload.device.type == "cpu" and is_traceable(type(self.workload)):
            self.kernels = self.kernels or Kernels(self.notices.append, asked)
            if not self.workload.packs_evaluation:
                self._examples = self._examples or CompiledExamples(self.notices.append, asked)
        elif asked:
            self.notices.append("is not compiled, which takes a CPU and a traceable workload")

    @classmethod
    def of(
        cls, kind: type[Workload], settings: TaskSettings, data: Arrays, device: torch.device
    ) -> "Trainer":
        with seeded(SET_UP_SEED, device):
            unused = torch.get_rng_state()
            trainer = cls(kind(settings, data, device))
            if not torch.equal(unused, used := torch.get_rng_state()):
                trainer.workload.init()
                if torch.equal(used, torch.get_rng_state()):
                    trainer.notices.append(
                        f"starts every seed from the same weights: {kind.__name__} draws random "
                        "numbers in `__init__` but none in `init`"
                    )
        return trainer

    def pack(self, optimizer: type[Any], cells: Sequence[Params], seed: int) -> Pack:
        """These cells at the starting point that `seed` gives."""
        workload = self.workload
        with seeded(stream_seed(seed, Stream.WEIGHTS), workload.device):
            sides = workload.init()
            start = Point(*({k: workload.placed(v.detach()) for k, v in s.items()} for s in sides))
            game = Game(workload, Layout(start.x), Layout(start.y))
            if issubclass(optimizer, Optimizer):
                return FunctionalPack(game, start, optimizer, cells, self._replays, self.kernels)
            return TorchPack(game, start, optimizer, cells)

    def steps(self, pack: Pack, seed: int, done: int = 0) -> Iterator[tuple[Tensor, float]]:
        """Each step's outcome, from the step after `done`.

        A compiled pack runs ahead to the next step where `looks_at` it.
        """
        workload, waiting = self.workload, []
        # The draws follow from the seed alone, so a resumed pack draws past those it has used.
        for step, drawn in itertools.islice(enumerate(self._draws(seed), 1), done, None):
            # A draw that waits is copied, since a workload may make the next in the same tensor.
            place = (lambda t: workload.placed(t).clone()) if pack.compiled else workload.placed
            placed = tree_map_only(Tensor, place, drawn)
            if pack.compiled:
                waiting.append(placed)
                if self.looks_at(step):
                    yield from pack.advance_through(waiting, step + 1 - len(waiting))
                    waiting = []
            elif pack.traceable:
                yield pack.advance(placed, step)
            else:
                with seeded(stream_seed(seed, Stream.STEP, step), workload.device):
                    outcome = _advanced(pack, placed, step)
                yield outcome

    def evaluate(self, pack: Pack, rows: list[int], seed: int) -> list[dict[str, float]]:
        self.workload._compiled_examples = self._examples
        try:
            return evaluation.evaluate(pack, rows, seed)
        finally:
            self.workload._compiled_examples = None

    def scores_at(self, step: int) -> bool:
        return step % self.eval_every == 0 or step == self.workload.steps

    def looks_at(self, step: int) -> bool:
        return step % LOOK_EVERY == 0 or self.scores_at(step)

    def _draws(self, seed: int) -> Iterator[tuple[Any, ...]]:
        workload = self.workload
        streams = [Stream.DRAWS_X, Stream.DRAWS_Y][: 1 + (workload.settings.batches != "shared")]
        generators = [torch.Generator().manual_seed(stream_seed(seed, one)) for one in streams]
        draws = None
        for step in range(1, workload.steps + 1):
            # A workload that forgets `generator=` somewhere still follows the seed.
            with (
                nullcontext()
                if is_traceable(type(workload))
                else seeded(stream_seed(seed, Stream.STRAY_DRAWS, step), workload.device)
            ):
                draws = draws or zip(*map(workload.draws, generators), strict=True)
                drawn = next(draws, None)
            if drawn is None:
                raise RuntimeError(f"{type(workload).__name__}.draws ended before step {step}")
            yield drawn

    @torch.no_grad()
    def train(
        self,
        optimizer: type,
        cells: Sequence[Params],
        seed: int,
        *,
        samples: bool = False,
        checkpoint: Checkpoint | None = None,
    ) -> list[Result]:
        """Train the cells as one pack. They may differ only in their float hyperparameters."""
        training = _Training(self, self.pack(optimizer, cells, seed), seed)
        if checkpoint and (saved := checkpoint.load(self.workload.device)):
            training.restore(saved)
            del saved
        else:
            training.record_start()
        for finite, evaluations in self.steps(training.pack, seed, training.step):
            training.note(finite, evaluations)
            if not training.live:
                break
            ahead = self.kernels and not self.looks_at(training.step)
            if (
                checkpoint
                and not ahead
                and checkpoint.is_due()
                and training.step < self.workload.steps
            ):
                checkpoint.save(training.state_dict())
        return training.finish(samples)


def _advanced(pack: Pack, draws: tuple[Any, ...], step: int) -> tuple[Tensor, float]:
    """An SVD raises on NaN. That must count as divergence, since a failure is not scored."""
    try:
        return pack.advance(draws, step)
    except Exception as error:
        if len(pack.x) > 1 or is_out_of_memory(error) or pack.has_finite_gradient(draws):
            raise
        return torch.zeros(1, dtype=torch.bool, device=pack.x.device), 1.0


class _Training:
    """What has become of each trial so far. A trial's row in the pack changes as others go."""

    def __init__(self, trainer: Trainer, pack: Pack, seed: int) -> None:
        self.trainer, self.pack, self.seed = trainer, pack, seed
        size = len(pack.x)
        self.results = [Result("ok", device=trainer.device_name, pack_size=size) for _ in pack.x]
        self.trial_in_row = list(range(size))
        self.live = list(range(size))
        self.finite_steps = torch.zeros(size, dtype=torch.int64, device=pack.x.device)
        self.finite = torch.ones(size, dtype=torch.bool, device=pack.x.device)
        self.step = 0
        self.evaluations = [0.0]
        self.began = time.perf_counter()

    def record_start(self) -> None:
        # A torch optimizer may put another point forward to be scored.
        known = self.trainer.untrained if isinstance(self.pack, FunctionalPack) else {}
        if self.seed not in known:
            (known[self.seed],) = self._evaluated([0])
        metrics = known[self.seed]
        if not math.isfinite(score := metrics[self.trainer.score]):
            raise ValueError(f"the untrained {self.trainer.score} is {score}")
        for result in self.results:
            result.initial_score = score
            result.points = [(0, name, value) for name, value in metrics.items()]

    def note(self, finite: Tensor, evaluations: float) -> None:
        self.step += 1
        self.evaluations.append(self.evaluations[-1] + evaluations)
        self.finite &= finite
        self.finite_steps += self.finite
        if self.pack.traceable and not self.trainer.looks_at(self.step):
            return
        self._retire_diverged()
        if self.live and self.trainer.scores_at(self.step):
            self._record()
        if self.live:
            self._drop_diverged()

    def _evaluated(self, rows: list[int]) -> list[dict[str, float]]:
        found = self.trainer.evaluate(self.pack, rows, self.seed)
        if self.trainer.score not in found[0]:
            name = type(self.trainer.workload).__name__
            raise KeyError(f"{name}.evaluate returned no {self.trainer.score!r}")
        return [{**metrics, "grad_evals": self.evaluations[-1]} for metrics in found]

    def _retire_diverged(self) -> None:
        if self.finite.all():
            return
        lasted = self.finite_steps.tolist()
        self._retire({row: lasted[row] + 1 for row in self.live if lasted[row] < self.step})

    def _retire(self, steps: dict[int, int]) -> None:
        for row, step in steps.items():
            result = self.results[self.trial_in_row[row]]
            result.status, result.score = "diverged", None
            result.steps_done, result.grad_evals = step, self.evaluations[step]
        self.live = [row for row in self.live if row not in steps]

    def _record(self) -> None:
        rates = evaluation.effective_rates(self.pack, self.live, self.step)
        scoreless = {}
        for row, metrics, more in zip(self.live, self._evaluated(self.live), rates, strict=True):
            result = self.results[self.trial_in_row[row]]
            result.score = metrics[self.trainer.score]
            if math.isfinite(result.score):
                result.points += [(self.step, *entry) for entry in (metrics | more).items()]
            else:
                scoreless[row] = self.step
        self._retire(scoreless)

    def _drop_diverged(self) -> None:
        size = len(self.trial_in_row)
        dead = size - len(self.live)
        parameters = self.pack.game.x.size + self.pack.game.y.size
        pays = 4 * dead >= size and dead * parameters >= _WORTH_DROPPING
        if pays or (dead and (self.pack.compiled or not self.pack.traceable)):
            rows = self.live
            self.pack.keep(rows)
            self.trial_in_row = [self.trial_in_row[row] for row in rows]
            self.finite, self.finite_steps = self.finite[rows], self.finite_steps[rows]
            self.live = list(range(len(rows)))

    def finish(self, samples: bool) -> list[Result]:
        try:
            sheets = evaluation.sample_sheets(self.pack, self.live if samples else [], self.seed)
        except Exception as error:
            sheets = []
            self.trainer.notices.append(
                f"keeps no samples, as drawing them raised {explain(error)}"
            )
        for row, sheet in itertools.zip_longest(self.live, sheets):
            result = self.results[self.trial_in_row[row]]
            result.steps_done, result.grad_evals = self.step, self.evaluations[-1]
            result.png = sheet
        seconds = (time.perf_counter() - self.began) / len(self.results)
        for result in self.results:
            result.seconds = seconds
        return self.results

    _SAVED = ("trial_in_row", "live", "finite", "finite_steps", "step", "evaluations")

    def state_dict(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in self._SAVED},
            "pack": self.pack.state_dict(),
            "results": [asdict(result) for result in self.results],
            "seconds": time.perf_counter() - self.began,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        for name in self._SAVED:
            setattr(self, name, saved[name])
        self.pack.keep(self.trial_in_row)
        self.pack.load_state_dict(saved["pack"])
        self.results = [Result(**fields) for fields in saved["results"]]
        self.began -= saved["seconds"]
