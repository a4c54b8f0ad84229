"""The training loop: steps, validation and early stopping, whatever an epoch is made of."""

import abc
import collections
import fnmatch
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from harness.devices import Team
from harness.errors import RunFailed
from harness.memory import compile_if_it_fits
from harness.precision import computing_in
from harness.tasks import Score, Verdict
from harness.tasks.metrics import direction
from harness.training import Training
from zoo.errors import InputError
from zoo.ops.devices import mean_of_parts
from zoo.twins import Twin
from zoo.weights import flatten, nest

GENERATOR = "philox4x32"
MOST_PER_DISPATCH = 256  # epochs
_SECONDS_PER_DISPATCH = 1.0  # short enough for the progress bar and for Ctrl-C
_TASK_STREAM = 2**31 - 1  # beyond any that a model splits off
_OPTIMISERS: dict[str, Callable] = {
    "adam": optax.adam,
    # As in PyTorch. Optax's defaults would swamp the gradients of tables that start small.
    "adagrad": functools.partial(optax.adagrad, initial_accumulator_value=0, eps=1e-20),
}


class Model(NamedTuple):
    params: Any
    state: Any


class Selection(NamedTuple):
    """The model chosen so far on validation data."""

    model: Model
    epoch: Array
    records: Score  # the best loss, and the best metric times its `direction` or discrimination
    waited: Array


class Progress(NamedTuple):
    model: Model
    optimiser: optax.OptState
    key: Array
    epoch: Array
    selection: Selection


class Fit(NamedTuple):
    model: Model
    best_epoch: int
    curves: np.ndarray  # a row per epoch: training loss, validation loss, validation metric


class Cursor(NamedTuple):
    """How far an epoch of batches has got. It is all the state that a loader or sampler has."""

    seed: list[int] | None = None
    done: int = 0
    loss: float = 0.0


class Ongoing(NamedTuple):
    """All that it takes to go on with a seed."""

    progress: Progress
    curves: np.ndarray = np.zeros((0, 3))
    cursor: Cursor = Cursor()

    @property
    def fit(self) -> Fit:
        return Fit(self.progress.selection.model, int(self.progress.selection.epoch), self.curves)


class Work(NamedTuple):
    """What is timed: the steps and edges in a call of `stepper`, and so many inferences."""

    steps: int
    edges: int
    infer: Callable[[Model], Any]
    inferences: float


class Trainer(abc.ABC):
    """Compiles once for a model and a task; then trains any number of seeds and splits."""

    step_name = "A step"
    divides_batches = False  # among the devices; otherwise each device takes its own seeds
    fewest_calls = 1  # that a dispatch, or a timing, should make

    def __init__(self, twin: Twin, task: Any, training: Training, team: Team) -> None:
        self.twin, self.task, self.training, self.team = twin, task, training, team
        decayed = _decayed(twin, training.decayed)
        others = jax.tree.map(lambda chosen: not chosen, decayed)
        self._optimiser = optax.chain(
            optax.clip_by_global_norm(training.clip) if training.clip else optax.identity(),
            optax.add_decayed_weights(training.weight_decay, lambda _: decayed),
            optax.add_decayed_weights(training.other_decay, lambda _: others),
            _OPTIMISERS[training.optimiser](training.lr),
        )
        self.start = jax.jit(self._start)

    @abc.abstractmethod
    def advance(
        self, progress: Progress, inputs: Any, count: int, patience: int, validate: bool
    ) -> tuple[Progress, Any]:
        """Up to `count` epochs, and their curves. Timings set `validate` to False."""

    @abc.abstractmethod
    def judge(self, model: Model, inputs: Any) -> Verdict:
        """A finished model's scores and embeddings."""

    @abc.abstractmethod
    def program(self, inputs: Any) -> tuple[Any, tuple[Any, ...]]:
        """The jitted function that trains, and arguments for it."""

    @abc.abstractmethod
    def work(self, inputs: Any) -> Work: ...

    def compile(self, inputs: Any) -> None:
        """Compile the training step, or load it from the cache; refuse one that has no room."""
        compile_if_it_fits(*self.program(inputs), self.step_name)

    def stepper(self, inputs: Any) -> Callable[[int], None]:
        """Runs so many epochs of the real loop, without validation, and waits for them."""
        progress = self.start(0)

        def run(count: int) -> None:
            nonlocal progress
            progress, _ = jax.block_until_ready(self.advance(progress, inputs, count, 1, False))

        return run

    def fit(self, inputs: Any, seed: int) -> Fit:
        return collections.deque(self.fitting(inputs, seed, Ongoing(self.start(seed))), 1)[0].fit

    def fitting(self, inputs: Any, seed: int, state: Ongoing) -> Iterator[Ongoing]:
        """The state at each pause, to the end. Going on uses up the last one's arrays."""
        for now in self._stretches(inputs, state):
            if not (finite := np.isfinite(now.curves).all(1)).all():
                epoch = finite.argmin() + 1
                raise RunFailed(f"Seed {seed} diverged at epoch {epoch}. Try a smaller lr.")
            yield now

    def goes_on(self, state: Ongoing) -> bool:
        waited = int(state.progress.selection.waited)
        return len(state.curves) < self.training.epochs and waited < self._patience

    @property
    def _patience(self) -> int:
        return self.training.patience or self.training.epochs

    def _stretches(self, inputs: Any, state: Ongoing) -> Iterator[Ongoing]:
        count = 1
        while self.goes_on(state):
            began, done = time.perf_counter(), len(state.curves)
            count = min(count, self.training.epochs - done, MOST_PER_DISPATCH)
            progress, rows = self.advance(state.progress, inputs, count, self._patience, True)
            rows = np.asarray(rows)[: int(progress.epoch) - done]
            fitting = int(count * _SECONDS_PER_DISPATCH / (time.perf_counter() - began))
            count = max(fitting, self.fewest_calls)
            yield (state := Ongoing(progress, np.concatenate([state.curves, rows])))

    def begin_with(self, model: Model, key: Array) -> Progress:
        zero, dtype = jnp.zeros((), jnp.int32), jax.tree.leaves(model.params)[0].dtype
        worst = Score(jnp.full((), jnp.inf, dtype), jnp.full((), -jnp.inf, dtype))
        optimiser = self._optimiser.init(model.params)
        return Progress(model, optimiser, key, zero, Selection(model, zero, worst, zero))

    def _start(self, seed: int) -> Progress:
        # On CPU each use of the default generator, Threefry, is a loop that is slow to compile.
        init_key, key = jax.random.split(jax.random.key(seed, impl=GENERATOR))
        return self.begin_with(Model(*self.twin.init(init_key)), key)

    def _step(self, inputs: Any, progress: Progress) -> tuple[Progress, Array]:
        (params, state), (key, next_key) = progress.model, jax.random.split(progress.key)
        mixed = self.training.precision == "bf16"
        twin = computing_in(jnp.bfloat16, self.twin) if mixed else self.twin

        def loss_of(params: Any) -> tuple[Array, Any]:
            forward = functools.partial(twin.apply, params, state, key=key)
            return self.task.loss(forward, inputs, jax.random.fold_in(key, _TASK_STREAM))

        (loss, new_state), gradients = jax.value_and_grad(loss_of, has_aux=True)(params)
        # Each device has the whole batch's loss, so its gradient counts its own part once for each.
        gradients = mean_of_parts(gradients)
        updates, optimiser = self._optimiser.update(gradients, progress.optimiser, params)
        if every := self.training.lr_halving:
            updates = optax.tree.scale(
                jnp.exp2(-(progress.epoch // every).astype(loss.dtype)), updates
            )
        model = Model(optax.apply_updates(params, updates), new_state)
        return progress._replace(model=model, optimiser=optimiser, key=next_key), loss

    def _select(self, now: Progress, score: Score) -> Selection:
        """With "both", either record renews the patience, and it takes both to choose the model."""
        old = now.selection
        loss = score.loss
        metric = direction(self.task.metric) * score.metric
        if self.training.monitor == "discrimination":
            if score.discrimination is None:
                raise InputError(
                    "monitor=discrimination needs classes or flags. Use loss or metric."
                )
            metric = score.discrimination
        lower, higher = loss < old.records.loss, metric > old.records.metric
        chosen, renewed = {
            "loss": (lower, lower),
            "metric": (higher, higher),
            "discrimination": (higher, higher),
            "both": (lower & (metric >= old.records.metric), lower | higher),
            "last": (True, True),
        }[self.training.monitor]
        model, epoch = optax.tree.where(chosen, (now.model, now.epoch), (old.model, old.epoch))
        records = Score(
            jnp.minimum(loss, old.records.loss), jnp.maximum(metric, old.records.metric)
        )
        return Selection(model, epoch, records, jnp.where(renewed, 0, old.waited + 1))


def _decayed(twin: Twin, pattern: str) -> Any:
    """The parameters' pytree, with True for each whose name matches the pattern."""
    shapes = flatten(twin.to_weights(*jax.eval_shape(twin.init, jax.random.key(0))))
    matches = {name: fnmatch.fnmatchcase(name, f"params/{pattern}") for name in shapes}
    if not any(matches.values()):
        names = (name.removeprefix("params/") for name in shapes if name.startswith("params/"))
        raise InputError(f"decayed={pattern!r} matches none of the weights: {', '.join(names)}.")
    flags = {name: np.broadcast_to(matches[name], shapes[name].shape) for name in shapes}
    return jax.tree.map(lambda flag: bool(flag.flat[0]), twin.from_weights(nest(flags))[0])
