"""The workload contract, kept on behalf of a user who writes modules, losses and a score."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from robustness.study.descriptions import Scoring
from robustness.training.modules import noise
from robustness.training.modules.autograd import NoGradientHooks, Writes, plain_grad_and_value
from robustness.training.modules.batches import endless
from robustness.training.modules.players import Players
from robustness.training.modules.rewriting import Rewriting
from robustness.training.modules.scoring import scores_in_packs
from robustness.training.probing import stray_generators
from robustness.training.problem import described
from robustness.training.randomness import SET_UP_SEED, others_seeded, seeded
from robustness.training.recovery import is_out_of_memory
from robustness.training.snapshot import PluginState
from robustness.training.trees import map_tensors, tensors_in
from robustness.training.workload import ContractError, Point, Tensors, Workload

Answer = TypeVar("Answer")


class ModuleWorkload(Workload):
    """What `Game` and `Minimization` share. `users_method` leads to the methods of each.

    A draw is a batch and, for each loss, the random numbers that it will ask torch for. If a
    loss asks Python or NumPy, it also has a seed for those.
    """

    revision = 1
    buffers_follow_passes = True

    traceable = True
    """Here no promise, and inherited: the probe decides, unless a subclass says False."""

    stray_draws = ""
    """Where a loss draws from Python's or NumPy's generator, which no recording can follow."""

    _players: Players
    _keeps_state: bool
    """Whether a loss changes the modules' plain attributes, as by counting its calls."""
    _noise: Mapping[str, Sequence[noise.RandomCall]]
    """For each of the user's losses, y's first."""

    @classmethod
    def users_method(cls, method: str) -> str:
        return {"draws": "batches", "evaluate": "score"}.get(method, method)

    @classmethod
    def scoring(cls, settings: Any) -> Scoring:
        for name in map(cls.users_method, ("init", "draws", "objective_for_x", "evaluate")):
            if getattr(cls, name).__module__.startswith(f"{__package__}."):
                raise ContractError(f"{cls.__name__} has no method `{name}`")
        for method in ("init", "draws", "objective", "objective_for_x", "evaluate"):
            cls._check_arguments(cls.users_method(method))
        if not (cls.metrics and isinstance(cls.metrics, Mapping)):
            raise ContractError(
                f"{cls.__name__} needs `metrics`, which names what {cls.named('evaluate')} "
                'returns, as in metrics = {"accuracy": Metric(label="accuracy", direction="max")}'
            )
        return super().scoring(settings)

    @classmethod
    def _check_arguments(cls, name: str) -> None:
        versions = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
        ours = next(one for one in versions if one.__module__.startswith(f"{__package__}."))
        own, wanted = versions[0], inspect.signature(ours).parameters
        try:
            if inspect.isfunction(own):
                inspect.signature(own, follow_wrapped=False).bind(*wanted)
        except TypeError:
            raise ContractError(f"{cls.named(name)} must take ({', '.join(wanted)})") from None

    def batches(self, generator: torch.Generator) -> Iterable[Any]:
        """Tensors of the same shapes in every step, alone or in tuples, lists or dicts.

        Yield them without end, or return a DataLoader, which is gone through epoch after epoch.
        Both `generator` and torch's global one follow the seed.
        """
        raise NotImplementedError

    def with_modules(self, point: Point, function: Callable[..., Answer]) -> Answer:
        """`function` of the modules at this point, in eval mode and without gradients."""
        with torch.no_grad(), others_seeded(torch.initial_seed() % 2**32), ExitStack() as stack:
            # Or training would depend on how often, and how many, trials are scored.
            if self._keeps_state:
                stack.callback(
                    PluginState([*self._players.children(), self._players.constants]).restore
                )
            rewriting = Rewriting(self.placed, for_vmap=self.packs_evaluation)
            return self._players.call(point, function, rewriting, is_scoring=True)

    def init(self) -> Point:
        if not hasattr(self, "_noise"):
            with seeded(SET_UP_SEED, self.device), others_seeded(SET_UP_SEED):
                self._rehearse()
                if not any("packs_evaluation" in vars(one) for one in self._users_own()):
                    self.packs_evaluation = scores_in_packs(self)
        before = PluginState(self)
        built = Players(self._modules_built(), self.placed, self._players.moving)
        # While `self` stays as it is, one recorded step serves every seed. But a user who keeps
        # the new modules somewhere may call them from there.
        if before.changed() or not built.is_like(self._players):
            self._players = built
        return built.start()

    def draws(self, generator: torch.Generator) -> Iterator[Any]:
        # `batches` may seed its own anew, to give all seeds one order.
        as_seeded = generator.clone_state()
        for count, batch in enumerate(endless(self, self.batches, generator)):
            seed = noise.seed_of(as_seeded, count, 0) if self.stray_draws else None
            yield batch, noise.drawn(self._noise, as_seeded, count), seed

    def objective(self, point: Point, draw: Any) -> Tensor:
        name = self.users_method("objective")
        value = self._loss_at(point, draw, name)
        return -value if self.has_two_losses() else value

    def objective_for_x(self, point: Point, draw: Any) -> Tensor:
        return self._loss_at(point, draw, self.users_method("objective_for_x"))

    def evaluate(self, point: Point) -> Mapping[str, Tensor | float]:
        return self.with_modules(point, getattr(self, self.users_method("evaluate")))

    def _users_own(self) -> list[object]:
        return [self, *(base for base in type(self).__mro__ if base is not Workload)]

    def _modules_built(self) -> list[nn.Module]:
        built, method = getattr(self, self.users_method("init"))(), self.named("init")
        is_several = isinstance(built, tuple | list)
        modules = list(built) if is_several and self.has_y else [built]
        if len(modules) != 1 + self.has_y or not all(isinstance(m, nn.Module) for m in modules):
            wanted = "two nn.Modules, x's and then y's" if self.has_y else "one nn.Module"
            found = ", ".join(map(described, built if is_several else [built])) or "nothing"
            raise ContractError(
                f"{method} must return {wanted}, and returned {found}; an nn.ModuleList holds "
                "several as one, and an nn.ParameterList holds bare tensors"
            )
        owners: dict[int, int] = {}
        for side, module in enumerate(modules):
            for name, weight in module.named_parameters():
                if nn.parameter.is_lazy(weight):
                    raise ContractError(
                        f"{method} leaves `{name}` lazy; call the module once there"
                    )
                if weight.requires_grad and owners.setdefault(id(weight), side) != side:
                    raise ContractError(
                        f"{method} gives y's `{name}` to x as well; a parameter has one player, "
                        "and either loss may use it"
                    )
        return modules

    def _loss_at(self, point: Point, draw: Any, name: str) -> Tensor:
        batch, numbers, seed = draw
        source = noise.Substituting(self._noise[name], numbers[name])
        with nullcontext() if seed is None else others_seeded(seed ^ (name == "loss_y")):
            is_plain = self.grad_and_value is not _BY_FUNC
            return self._loss_of(point, batch, name, None if is_plain else source)

    def _loss_of(
        self, point: Point, batch: Any, name: str, source: noise.Intercepting | None
    ) -> Tensor:
        """With no `source` of noise this is plain autograd, which leaves f's gradient in `grad`."""
        is_plain = source is None
        differentiated = [weight for weight in tensors_in(point[:2]) if weight.requires_grad]

        def loss(*modules: nn.Module) -> Tensor:
            # A copy, which the user may change or take a gradient for.
            value = getattr(self, name)(*modules, map_tensors(torch.clone, batch))
            if not (isinstance(value, Tensor) and value.numel() == 1 and value.is_floating_point()):
                raise ContractError(
                    f"{self.named(name)} must return a scalar tensor, such as a mean, and "
                    f"returned {described(value)}"
                )
            if is_plain and any(weight.grad is not None for weight in differentiated):
                raise ContractError(
                    f"{self.named(name)} calls `backward`, which the trainer does; for a gradient "
                    "within a loss, use `torch.autograd.grad`"
                )
            # Here, since a checkpointed layer runs again, and needs its weights to be in place.
            if is_plain and value.requires_grad:
                (-value if name == "loss_y" else value).backward()
            # People freeze one player while they work out the other's loss.
            for weight in differentiated:
                weight.requires_grad = True
            return value.reshape(())

        # The fused kinds of attention have no rule for vmap, and no second derivative.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
            return self._players.call(point, loss, Rewriting(self.placed, not is_plain, source))

    def _rehearse(self) -> None:
        """Runs each loss, to find what is wrong with it and what it needs."""
        with NoGradientHooks(self.named("init")):
            modules = self._modules_built()
        self._players = Players(modules, self.placed)
        losses = [self.users_method(method) for method in ("objective", "objective_for_x")]
        sides = dict(zip(losses, "yx", strict=True)) if self.has_two_losses() else {losses[0]: "xy"}
        before, as_built = PluginState(self), PluginState(modules)
        try:
            first = next(endless(self, self.batches, torch.Generator().manual_seed(SET_UP_SEED)))
            batch, moving, strays = map_tensors(self.placed, first), set(), []
            for name, own in sides.items():
                states = stray_generators()
                moving |= self._checked_loss(batch, name, own)
                used = (which for which, now in stray_generators().items() if now != states[which])
                strays += [f"draws from {which} in {self.named(name)}" for which in used]
            keeps_state = bool(as_built.changed())
            players = self._players = Players(modules, self.placed, moving)
            wanted, way = {}, _BY_FUNC
            for name in sides:
                try:
                    wanted[name] = self._noise_of(batch, name)
                except Exception as error:
                    if is_out_of_memory(error):
                        raise
                    wanted = {name: [] for name in sides}
                    way = plain_grad_and_value(self.named(name), error)
                    break
        finally:
            before.restore()
        self._players, self._noise, self.grad_and_value = players, wanted, way
        self.stray_draws, self._keeps_state = next(iter(strays), ""), keeps_state

    def _checked_loss(self, batch: Any, name: str, sides: str) -> set[str]:
        """Which of the modules' constants it changes."""
        point = map_tensors(lambda t: self.placed(t.detach()).clone(), self._players.start())
        for weight in tensors_in(point[:2]):
            weight.requires_grad_()
        with Writes(point.x, point.y, self._players.constants) as writes:
            self._loss_of(point, batch, name, source=None)
        for side, weights in zip("xy", point, strict=False):
            if changed := writes.to(weights):
                raise ContractError(
                    f"{self.named(name)} changes {side}'s `{min(changed)}` in place, which only "
                    "the optimizer may do; to clip y's weights, write `project`"
                )
            if side in sides and weights and all(w.grad is None for w in weights.values()):
                raise ContractError(
                    f"{self.named(name)} does not depend on {side}'s parameters; look for a "
                    "`detach`, `no_grad` or `item`, or a module other than the one that it is given"
                )
        return writes.to(self._players.constants)

    def _noise_of(self, batch: Any, name: str) -> list[noise.RandomCall]:
        """Raises if torch.func refuses the loss."""
        x, y, buffers = map_tensors(lambda t: self.placed(t.detach()), self._players.start())

        def loss(x: Tensors, y: Tensors) -> Tensor:
            point = Point(x, y, map_tensors(torch.clone, buffers))
            return self._loss_of(point, batch, name, noting)

        noting = noise.Noting()
        gradients, _ = _BY_FUNC(loss, (0, 1))(x, y)
        # A sparse one cannot be laid out in a vector.
        map_tensors(partial(torch.reshape, shape=[-1]), gradients)
        return noting.requests


_BY_FUNC = Workload.grad_and_value
