"""What the user asked for: the data, the settings that they chose, and any variants."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline import keywords
from pipeline.errors import PipelineError
from pipeline.models import kind_of
from pipeline.settings import MODELS, Generator, Settings, option

# The study "Biased noise" at s = 0.2: labels of 2x + 1 that read 4 too high.
DEMONSTRATION = Generator(noise_mean=4.0, noise_scale=1.2)
RIVALS = {
    "group": "time",
    "time": "group",
    "reference": "correction",
    "nesterov": "dampening",
    "dampening": "nesterov",
}


@dataclass(frozen=True)
class Request:
    # A path, "-" for standard input, a frame, columns by name, or a Generator.
    data: Any = None
    given: Mapping[str, Any] = field(default_factory=dict)  # parsed settings
    ranges: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    variants: Mapping[str, "Request"] = field(default_factory=dict)
    file: Path | None = None  # the experiment file
    stem: str = field(default="", compare=False)  # of a variant's name
    shown: tuple[str, ...] = field(default=(), compare=False)  # settings that its name spells out

    @property
    def settings(self) -> Settings:
        return Settings(**self.given)

    @property
    def label(self) -> str:
        values = {key: self.given[key] for key in self.shown if key in self.given}
        spelt = (
            f"{key}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
            for key, value in values.items()
        )
        return " ".join([self.stem, *spelt]).strip()

    def overruled(self, data: Any, given: Mapping[str, Any]) -> "Request":
        """An option beats the file: its value, its list of variants and its range."""
        variants: list[Request] = []
        varying = [
            key
            for key in given
            if len({each.given.get(key) for each in self.variants.values()}) > 1
        ]
        for variant in self.variants.values():
            # A name such as "unscaled" must not hide that an option has changed what it means.
            shown = (*variant.shown, *(key for key in varying if key not in variant.shown))
            if (changed := replace(variant.overruled(data, given), shown=shown)) not in variants:
                variants.append(changed)
        if len(variants) == 1 < len(self.variants):
            return variants[0]
        exact = {*given, *(["width"] if "hidden" in given else [])} | self._displaced_by(given)
        exact |= keywords.range_names(given.get("model_arg", ()))
        if "model_arg" in self._displaced_by(given):
            exact |= {name for name in self.ranges if keywords.PREFIX in name}
        elif "model_arg" in given:  # it overrules only the keywords that it names
            both = keywords.spell(self.settings.model_arg + given["model_arg"])
            given = {**given, "model_arg": both}
        return replace(
            self,
            data=self.data if data is None else data,
            given={key: value for key, value in self.given.items() if key not in exact} | {**given},
            ranges={name: span for name, span in self.ranges.items() if name not in exact},
            variants={each.label: each for each in variants},
        )

    def inheriting(self, given: Mapping[str, Any]) -> "Request":
        variants = {name: each.inheriting(given) for name, each in self.variants.items()}
        merged = Request(given=given).overruled(None, self.given).given
        return replace(self, given=merged, variants=variants)

    def _displaced_by(self, given: Mapping[str, Any]) -> set[str]:
        """Our settings that those would contradict, or leave without a meaning."""
        before, after = _needs(self), _needs(replace(self, given={**self.given, **given}))
        displaced = {name for name in before if before[name][0] and not after[name][0]}
        displaced |= {rival for name, rival in RIVALS.items() if given.get(name)}
        if given.get("correction", "reference") != "reference":
            displaced.add("reference")
        return displaced


def check(request: Request) -> None:
    """Refuse settings that contradict each other, or that would do nothing in any variant."""
    each = list(request.variants.values()) or [request]
    for variant in each:
        _check_contradictions(variant.settings)
    needs = [_needs(variant) for variant in each]
    for name in needs[0]:
        users = [own[name] for v, own in zip(each, needs, strict=True) if _chooses(v, name)]
        if users and not any(met for met, _ in users):
            is_off = any(variant.given.get(name) is False for variant in each)
            typed = option(f"no_{name}" if is_off else name)
            raise PipelineError(f"{typed} needs {users[0][1]}. Add that, or leave out {typed}.")


def _chooses(request: Request, name: str) -> bool:
    default = getattr(Settings, name, None)
    searched = {each.partition(".")[0] for each in request.ranges}
    return name in searched or request.given.get(name, default) != default


def _needs(request: Request) -> dict[str, tuple[bool, str]]:
    """For each setting that only some others give a meaning: whether they do, and which."""
    settings = request.settings
    sgd = "sgd" in request.ranges.get("optimizer", [settings.optimizer])
    momentum = sgd and _chooses(request, "momentum"), "--optimizer sgd and --momentum"
    takes = kind_of(settings.model).takes
    of_some_kinds = {name: (name in takes, _kinds_taking(name)) for name in _settings_of_kinds()}
    is_trusted = bool(settings.reference or settings.correction == "reference")
    return of_some_kinds | {
        **dict.fromkeys(("form", "by"), (is_trusted, "trusted rows, from --reference FILE")),
        "model_arg": ("model_arg" in takes, "--model package.module:factory"),
        "momentum": (sgd, "--optimizer sgd"),
        "dampening": momentum,
        "nesterov": momentum,
        "initial_bias": (
            "initial_bias" in takes and settings.bias,
            "--model linear, without --no-bias",
        ),
        "decay": (settings.schedule in ("step", "exponential"), "--schedule step or exponential"),
        "decay_every": (settings.schedule == "step", "--schedule step"),
        "huber_delta": (settings.loss == "huber", "--loss huber"),
    }


def _settings_of_kinds() -> list[str]:
    return [name for model in MODELS for name in kind_of(model).takes]


def _kinds_taking(name: str) -> str:
    return "--model " + " or ".join(model for model in MODELS if name in kind_of(model).takes)


def _check_contradictions(settings: Settings) -> None:
    for contradiction, message in (
        (
            settings.group and settings.time,
            "--group and --time split the rows in different ways. Give one.",
        ),
        (
            settings.nesterov and settings.dampening,
            "--nesterov does not work with --dampening. Leave one out.",
        ),
        (
            settings.reference and settings.correction not in (None, "reference"),
            f"--reference contradicts --correction {settings.correction}. Leave one out.",
        ),
        (
            settings.correction == "out-of-fold" and settings.validation_fraction == 0,
            "--correction out-of-fold needs validation rows. Raise --validation-fraction.",
        ),
    ):
        if contradiction:
            raise PipelineError(message)
