"""The settings of a user's own module: a layer that the zoo stacks, or a whole network."""

import dataclasses
import inspect
import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from zoo.configs.stack import StackConfig, Stage
from zoo.errors import InputError
from zoo.settings import Range, Size

_OFFERED = ("hidden", "layers", "dropout", "edge_features")
_FROM_STAGE = ("in_features", "features", "out_features", "use_bias")
_OPTION_TYPES: dict[type, Any] = {
    bool: bool,
    str: str,
    int: Annotated[int, Range(-math.inf, math.inf, "a whole number")],
    float: Annotated[float, Range(-math.inf, math.inf, "a number")],
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnConfig(StackConfig):
    """A layer of your own, stacked."""

    modules: ClassVar[Mapping[str, type]] = {}  # by framework
    preferred: ClassVar[Mapping[str, Any]] = {}  # the module's defaults, which outrank a recipe
    ignored: ClassVar[tuple[str, ...]] = ()  # settings that would change nothing
    sampling_obstacle = "the zoo cannot know how far its layers look"

    code: str = ""  # changes when the user's code does
    unroll: Size = 1024  # not every module can be scanned

    def arguments(self, framework: str, stage: Stage, **more: Any) -> dict[str, Any]:
        """Those that the module's constructor asks for."""
        sizes = (stage.in_features, stage.features, stage.features, stage.use_bias)
        offered = {key: getattr(self, key) for key in self.keys() if _is_passed(key)}
        offered |= dict(zip(_FROM_STAGE, sizes, strict=True)) | more
        return {key: offered[key] for key in _parameters(self.modules[framework]) if key in offered}


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnNetworkConfig(OwnConfig):
    """A whole network of your own. The zoo adds only a readout or a decoder."""

    encoder_features = 0
    first_dropout = 0.0
    last_dropout = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.jumping != "none" or not self.reads_last or self.encodings:
            raise InputError("jumping, readout_layers and encodings need a layer, not a network.")

    @property
    def head_features(self) -> int:
        return 0 if self.readout == "none" else self.hidden

    def blocks(self) -> list[Stage]:
        return StackConfig.blocks(dataclasses.replace(self, layers=1))


def config_for(modules: Mapping[str, type], code: str) -> type[OwnConfig]:
    """Each argument whose default is a number, a flag or a text becomes a setting."""
    module, *twins = modules.values()
    defaults = _parameters(module)
    is_layer = "features" in defaults
    for each in modules.values():
        _check_constructor(each, "features" if is_layer else "out_features")
    for twin in twins:
        defaults = _parameters(twin) | defaults
    options = {k: v for k, v in defaults.items() if type(v) in _OPTION_TYPES and _is_passed(k)}
    taken = (*_OFFERED, *_FROM_STAGE)
    fields = [(k, _OPTION_TYPES[type(v)], v) for k, v in options.items() if k not in taken]
    facts: dict[str, Any] = {"modules": modules}
    if not is_layer:
        facts["preferred"] = {key: options[key] for key in _OFFERED[:3] if key in options}
        unused = (key for key in _OFFERED[:3] if key not in defaults)
        facts["ignored"] = (*unused, "encoder", "head", "input_dropout", "residual")
    return dataclasses.make_dataclass(
        module.__name__,
        [("code", str, code), *fields],
        bases=(OwnConfig if is_layer else OwnNetworkConfig,),
        namespace=facts,
        frozen=True,
        kw_only=True,
    )


def _is_passed(name: str) -> bool:
    """Other names that the zoo uses, such as `activation`, may mean something else there."""
    return name in _OFFERED or not (hasattr(OwnConfig, name) or name in OwnConfig.keys())  # noqa: SIM118


def _parameters(module: Any) -> dict[str, Any]:
    """Each with its default, or `Parameter.empty`."""
    _, *found = inspect.signature(module.__init__).parameters.values()
    named = (each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return {each.name: each.default for each in named if each.name not in ("parent", "name")}


def _check_constructor(module: type, width: str) -> None:
    known, defaults = (*_FROM_STAGE, *_OFFERED, "key"), _parameters(module)
    if width not in defaults:
        raise InputError(
            f"{module.__name__} must take its output width: as `features` if it is a layer, or as "
            "`out_features` if it is a whole network. Twins must take the same."
        )
    for name, default in defaults.items():
        if default is inspect.Parameter.empty and name not in known:
            raise InputError(
                f"Give `{name}` a default in {module.__name__}. The zoo gives {', '.join(known)}."
            )
