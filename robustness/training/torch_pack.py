"""A pack whose optimizer is a `torch.optim.Optimizer`: only its gradients run under vmap."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from robustness.optimizers.torch_groups import TorchMethod
from robustness.optimizers.torch_optim import REFRESH
from robustness.study.resolved import Params
from robustness.training import pulse
from robustness.training.divergence import judged
from robustness.training.draws import Inputs, blocks
from robustness.training.pack import Pack, draws_for, over_trials
from robustness.training.problem import Setup
from robustness.training.randomness import Stream, seeded, stream_seed
from robustness.training.torch_passes import Passes, PlayersLoss, passed_forward
from robustness.training.torch_player import Player, residues
from robustness.training.workload import Point, Tensors

# As in the README of the `schedulefree` package.
_REFRESH_BATCHES = 50


class TorchPack(Pack):
    """y's optimizer descends on −f, and y is projected after each of its steps."""

    def __init__(
        self,
        game: Setup,
        start: Point,
        kind: type,
        cells: Sequence[Params],
        seed: int,
        loss_scales: Sequence[float] | None = None,
    ) -> None:
        super().__init__(game, start, len(cells), loss_scales)
        method, cell = TorchMethod.of(kind), cells[0]
        members = method.members({"x": game.x.shapes, "y": game.y.shapes})
        self._x = Player(method, members["x"], game.x, self.x, cells, "gamma")
        self._y: Player | None = None
        if game.workload.has_y:
            self._y = Player(method, members["y"], game.y, self.y, cells, "lambda")
        self._players = [player for player in (self._x, self._y) if player]
        self._y_steps = cell.get("y_steps", 1) if method.main.takes_y_steps else 1
        self._is_simultaneous = (
            bool(self._y) and self._y_steps == 1 and cell.get("order") != "alternating"
        )
        asked = cell.get(REFRESH) if method.main.takes_refresh_batches else None
        # Other workloads were released without it, and their trials keep their results.
        usual = _REFRESH_BATCHES if game.workload.buffers_follow_passes else 0
        self._refresh_batches: int = usual if asked is None else asked
        self._seed, self._scale, self._has_stepped = seed, 1.0, False
        self.bears_nan = game.traceable and all(player.bears_nan for player in self._players)

    def advance(self, block: Sequence[Inputs]) -> tuple[Tensor, float]:
        if (scale := block[0].rate_scale) != self._scale:
            for player in self._players:
                player.scale_rates(scale)
            self._scale = scale
        passes = Passes(self, draws_for(len(self.x), block[0]), self._is_simultaneous)
        self.seen, seed = passes.seen, torch.initial_seed()
        gx = gy = None
        if self._is_simultaneous and all(player.needs_gradient for player in self._players):
            gx, gy = passes.both(self.x, self.y)

        y = self.y
        for turn in range(self._y_steps if self._y else 0):
            assert self._y
            if turn:
                passes.redraw()
            loss = PlayersLoss(passes, "y", self.x)
            grads = None if gy is None else -gy
            y = self._descended(self._y, y, grads, loss, seed + 20 + 100 * turn)
            self._y.write(y := over_trials(self.game.workload.project, (y,)))
        loss = PlayersLoss(passes, "x", self.y if self._is_simultaneous else y)
        x = self._descended(self._x, self.x, gx, loss, seed + 10)

        self.x, self.y, self.buffers = x, y, passes.moved_buffers()
        self.mean = None if self.mean is None else self.averaged(self.mean, x)
        finite = self._judged(passes)
        self.is_whole = self._has_stepped = True
        return finite[None], passes.evaluations

    def _descended(
        self, player: Player, at: Tensor, grads: Tensor | None, loss: PlayersLoss, seed: int
    ) -> Tensor:
        if grads is None and player.needs_gradient:
            _, grads = loss.at(at)
        self.is_whole = False
        return player.descend(grads, loss, seed)

    def _judged(self, passes: Passes) -> Tensor:
        """Which trials are finite. Notes what went first in the others."""
        states = [found for player in self._players for found in player.state_residues()]
        states += [residues(b) for b in self.buffers.values() if b.is_floating_point()]
        results = [sum(states[1:], states[0]), residues(self.x), residues(self.y)]
        # A GPU is not waited for, so it is always asked for the causes.
        if self.x.is_cpu and (finite := sum(results[1:], results[0]) == 0).all():
            return finite
        causes = [cause for cause, _ in passes.seen]

        def one(divergence: Tensor, way: list[Tensor], ends: list[Tensor]) -> Any:
            seen = list(zip(causes, way, strict=True))
            return judged(divergence, seen, list(zip(("state", "x", "y"), ends, strict=True)))

        way = [residues(tensor) for _, tensor in passes.seen]
        finite, self.divergence = over_trials(one, (self.divergence, way, results))
        return finite

    def keep(self, rows: list[int]) -> None:
        super().keep(rows)
        for player in self._players:
            player.keep(rows)

    def evaluated_at(self) -> tuple[Tensor, Tensor, Tensors]:
        # Before the first step there are no other weights, and some classes raise if asked.
        if not (self._has_stepped and any(player.has_eval_weights for player in self._players)):
            return super().evaluated_at()
        x, y = self._x.eval_weights(), self._y.eval_weights() if self._y else self.y
        return x, y, self._refreshed(x, y)

    def _refreshed(self, x: Tensor, y: Tensor) -> Tensors:
        """BatchNorm's statistics are those of the weights that train, and not of these.

        So the seed's first batches pass through the model at these weights, on a copy of the
        buffers, as the README of `schedulefree` prescribes.
        """
        game, buffers, count = self.game, self.buffers, self._refresh_batches
        feed = itertools.chain.from_iterable(
            blocks(game.workload, self._seed, 0, count, game.traceable)
        )
        for inputs in itertools.islice(feed, count if buffers else 0):
            pulse.current.enter(pulse.Phase.STEP, len(x))
            with seeded(stream_seed(self._seed, Stream.EVALUATION, inputs.step), x.device):
                buffers = passed_forward(self, x, y, buffers, draws_for(len(x), inputs))
            if inputs.step == 1 and all(map(torch.equal, buffers.values(), self.buffers.values())):
                break
        return buffers

    def state_dict(self) -> dict[str, Any]:
        instances = [entry for player in self._players for entry in player.saved()]
        return {**super().state_dict(), "instances": instances, "scale": self._scale}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self._scale, self._has_stepped, size = saved["scale"], True, len(self.x)
        is_released = "instances" not in saved
        entries = saved["optimizers" if is_released else "instances"]
        for at, player in enumerate(self._players):
            own = entries[at * size : (at + 1) * size]
            player.restore(
                (self.x, self.y)[at], [*map(player.upgraded, own)] if is_released else own
            )
