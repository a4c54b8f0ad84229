"""From a model's name to its config. `mine.py:Net` names a user's own class."""

import contextlib
import hashlib
import inspect
import re
import sys
import traceback
import types
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.cache import cache_folder
from zoo.configs import CONFIGS, FRAMEWORKS, Config
from zoo.configs.own import OwnConfig, config_for
from zoo.errors import InputError, match_name

_IN_FILES = re.compile(r"(.+?\.py):(\w+)(?:\+(?:(.+\.py):)?(\w+))?")
_BASES = {"linen": "flax.linen", "equinox": "equinox"}
_CONFIGS: dict[str, type[OwnConfig]] = {}
_MODULES: dict[str, types.ModuleType] = {}  # by the digest of their path and text


def model_name(model: Any) -> str:
    """Of a zoo model; of `FILE.py:CLASS`, or twins as `FILE.py:A+B`; or of a class, or two."""
    if not isinstance(model, str):
        classes = list(model) if isinstance(model, tuple) else [model]
        name = "+".join(f"{c.__module__}:{getattr(c, '__name__', '')}" for c in classes)
        if name not in _CONFIGS or list(_CONFIGS[name].modules.values()) != classes:
            _CONFIGS[name] = config_for(_by_framework(classes), uuid.uuid4().hex[:16])
        return name
    if not (places := _places(model)):
        if ".py" in model.lower():
            raise InputError(f"Name a file and a class in it, as in mine.py:Net; not {model!r}.")
        return model if model in _CONFIGS else match_name(model, CONFIGS, "model")
    name = "+".join(f"{path}:{own}" for path, own in places)
    modules = [_imported(path) for path, _ in places]
    code = _digest(*(path for module in modules for path in _files_of(module)))
    if name not in _CONFIGS or _CONFIGS[name].code != code:
        classes = [_class_in(module, own) for module, (_, own) in zip(modules, places, strict=True)]
        _CONFIGS[name] = config_for(_by_framework(classes), code)
    return name


def config_type(model: Any) -> type[Config]:
    name = model_name(model)
    return CONFIGS.get(name) or _CONFIGS[name]


def label_of(name: str) -> str:
    """For folders and tables: /home/mine.py:Net is mine-Net."""
    parts = (part.rpartition(":") for part in re.split(r"(?<=\w)\+(?=[^+]*$)", name))
    return "-".join(dict.fromkeys(x for path, _, own in parts for x in (Path(path).stem, own) if x))


def frameworks_of(model: Any) -> Sequence[str]:
    written = getattr(config_type(model), "modules", FRAMEWORKS)
    return [name for name in FRAMEWORKS if name in written]


def permitted(name: str, code: str | None, given: Any) -> str:
    """The model of a checkpoint. It runs only code that the user has named here before."""
    if ":" not in name:
        if given is not None and model_name(given) != name:
            raise InputError(f"It holds {name}, not {given}.")
        return name
    if given is not None:
        if not issubclass(config_type(given), OwnConfig):
            raise InputError(f"It holds {name}, not {given}.")
        return model_name(given)
    paths = [path for path, _ in _places(name)]
    is_known = all(path.is_file() and _receipt(path).exists() for path in paths)
    if not (is_known and (paths or name in _CONFIGS) and config_type(name).code == code):  # type: ignore[union-attr]
        raise InputError(
            f"It needs the code of {name}, which is new here or has changed. To run that code, "
            "name it: --model FILE.py:CLASS, or in Python model=CLASS."
        )
    return name


@contextlib.contextmanager
def blaming(file: str, what: str) -> Iterator[None]:
    """An error in a user's code becomes one message, with the last line of theirs that ran."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        where = f"{Path(file).name}, line {lines[-1]}" if lines else what
        cause = str(error).strip().split("\n")[0]
        raise InputError(f"{where}: {type(error).__name__}: {cause}") from error


def _places(text: str) -> list[tuple[Path, str]]:
    if not (found := _IN_FILES.fullmatch(text)):
        return []
    file, name, other_file, other = found.groups()
    named = ((file, name), (other_file or file, other))
    return [(Path(path).expanduser().resolve(), own) for path, own in named if own]


def _imported(path: Path) -> types.ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (digest := _digest(path)) not in _MODULES:
        module = sys.modules[f"_own_{digest}"] = types.ModuleType(f"_own_{digest}")
        module.__file__ = str(path)
        sys.path += [str(path.parent)] * (str(path.parent) not in sys.path)  # for its helpers
        with blaming(str(path), path.name):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        _MODULES[digest] = module
        _receipt(path).parent.mkdir(parents=True, exist_ok=True)
        _receipt(path).touch()
    return _MODULES[digest]


def _files_of(module: Any) -> list[Path]:
    """Its own, and those beside it that it imports from."""
    used = (inspect.getmodule(value) for value in (module, *vars(module).values()))
    files = {Path(file) for each in used if (file := getattr(each, "__file__", None))}
    return sorted(file for file in files if file.parent == Path(module.__file__).parent)


def _class_in(module: Any, name: str) -> type:
    classes = {key: value for key, value in vars(module).items() if _framework_of(value)}
    return classes[match_name(name, classes, f"linen or Equinox module in {module.__file__}:")]


def _framework_of(value: Any) -> str | None:
    bases = (
        (name, sys.modules[home].Module) for name, home in _BASES.items() if home in sys.modules
    )
    return next(
        (n for n, base in bases if inspect.isclass(value) and issubclass(value, base)), None
    )


def _by_framework(classes: Sequence[type]) -> dict[str, type]:
    found = {_framework_of(each) or "": each for each in classes}
    if "" in found or len(found) < len(classes):
        raise InputError("Give the class of a linen or an Equinox module, or as twins one of each.")
    return found


def _digest(*paths: Path) -> str:
    texts = (bytes(path) + b"\0" + path.read_bytes() for path in paths)
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:16]


def _receipt(path: Path) -> Path:
    return cache_folder("named-code") / _digest(path)
