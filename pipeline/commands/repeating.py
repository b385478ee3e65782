"""`run --from`: a run again, from its record, with a word on whatever has changed since."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.commands.handoff import read_handoff
from pipeline.commands.provenance import FORMAT, REQUEST, environment, inputs_of
from pipeline.errors import PipelineError, require_format
from pipeline.present.findings.ranking import HEADLINE
from pipeline.present.result import Result
from pipeline.request import Request
from pipeline.settings import MACHINE, RECORD, Generator, Settings, option, parse, rules
from pipeline.task import Task
from pipeline.text import listing, number
from pipeline.tracking.runs import RunRecord, download, get_run
from pipeline.tracking.store import Store

Stored = dict[str, Any]  # as `describe_request` wrote it
LEAVE_THE_MODEL = (MACHINE, RECORD)  # sections of settings; the device is compared as it was used


@dataclass(frozen=True)
class Original:
    """The run to repeat."""

    run: RunRecord
    stored: Stored
    store: Store

    @property
    def uri(self) -> str:
        return f"runs:/{self.run.id}"

    def request(self, given: Request) -> Request:
        """The recorded request. Data and options that are given now overrule it."""
        if given.file:
            raise PipelineError(
                "--from repeats a run with its own settings, so it takes no --config. Leave one "
                "out; `pipeline train` takes both."
            )
        each = {
            name: replace(self._request(task, given), stem=name)
            for name, task in self.stored["tasks"].items()
        }
        recorded = each.get("") or replace(next(iter(each.values())), variants=each)
        return recorded.overruled(given.data, given.given)

    def resume(self, name: str, task: Task) -> Task:
        """With the values that its search found, unless they were found for something else.

        The study is not asked again, since it may have been lost or continued since. Variants and
        repeats do ask theirs, since their parent holds only the best one's values.
        """
        then = self._recorded(name)
        may_search = then["searches"]
        has_children = "" not in self.stored["tasks"] or task.settings.repeats > 1
        if has_children or (may_search and any(self._changes(then, task))):
            return replace(task, searches=may_search)
        handed = read_handoff(self.store, self.uri)
        resumed = task.continuing(handed, task.request.given)
        return replace(resumed, searches=may_search and not handed.values)

    def changes(self, tasks: Mapping[str, Task]) -> Result:
        found = [
            change
            for name, task in tasks.items()
            for change in self._changes(self._recorded(name), task)
        ]
        now, then = environment(), self.stored["environment"]
        found += [
            f"{'the thread count (OMP_NUM_THREADS)' if name == 'threads' else name} "
            f"was {then[name]}, and is {now[name]}"
            for name in now
            if then.get(name, now[name]) != now[name]
        ]
        notes = [f"Since the run that this repeats: {each}." for each in dict.fromkeys(found)]
        return Result(tags={"repeat_of": self.run.id}, notes=notes)

    def compare(self, result: Result, changes: Result) -> Result:
        """Two models whose every score agrees to the last digit predict alike."""
        then, now = self.run.metrics, result.metrics
        scores = [name for name in now if name in then and name.endswith(("_rmse", "_mae"))]
        if self.run.tags.get("stage") in ("scale", "tune") or not scores:
            return Result(facts={"Repeat": f"the settings of {self.uri}"})
        if same := all(then[name] == now[name] for name in scores):
            said = f"the same model as {self.uri}: every score agrees to the last digit"
        else:
            different = [name for name in scores if then[name] != now[name]]
            name = min(different, key=lambda name: name != self.run.tags.get(HEADLINE))
            digits = next(n for n in range(4, 18) if number(then[name], n) != number(now[name], n))
            said = (
                f"not the same model as {self.uri}: {name} was {number(then[name], digits)}, and "
                f"is {number(now[name], digits)}. {self._cause(result, changes)}"
            )
        details = {"repeat": {"of": self.run.id, "same_model": same}}
        return Result(facts={"Repeat": said}, details=details)

    def _recorded(self, name: str) -> Stored:
        """An option may have renamed the variant."""
        return self.stored["tasks"].get(name) or next(iter(self.stored["tasks"].values()))

    def _cause(self, result: Result, changes: Result) -> str:
        then, now = self.run.params.get("device"), result.params.get("device")
        if then and now and then != now:
            return f"It was trained on {then}, and now on {now}."
        if changes.notes:
            return "The notes say what has changed."
        return "Nothing on record has changed; another processor or cluster rounds differently."

    def _request(self, task: Stored, given: Request) -> Request:
        settings = parse(Settings, {"experiment": self.run.experiment} | task["settings"])
        if "reference" in settings and "reference" not in given.given:
            settings["reference"] = self._find(settings["reference"], "with --reference")
        file = task["experiment_file"] and Path(task["experiment_file"])
        if file:  # only its folder matters, since the user's network may lie there
            file = next((each for each in self._places(file) if each.parent.exists()), file)
        ranges = {name: tuple(span) for name, span in task["ranges"].items()}
        data = self._data(task["data"]) if given.data is None else None
        return Request(data, settings, ranges, file=file)

    def _data(self, stored: Stored) -> Any:
        if "not_kept" in stored:
            raise PipelineError(
                f"{self.uri} read {stored['not_kept']}, which was not saved. Give the "
                f"same rows again: pipeline run FILE --from {self.uri}"
            )
        if "generate" in stored:
            return Generator(**parse(Generator, stored["generate"]))
        return stored.get("columns") or self._find(Path(stored["path"]), "after `pipeline run`")

    def _find(self, path: Path, how: str) -> Path:
        if found := next((each for each in self._places(path) if each.exists()), None):
            return found.relative_to(Path.cwd()) if found.is_relative_to(Path.cwd()) else found
        raise PipelineError(
            f"{self.uri} read {path}, which is no longer there. Give its new place {how}."
        )

    def _places(self, path: Path) -> Iterator[Path]:
        """A folder that was copied or moved took the file along, with its store or without."""
        if self.store.file and self.stored["store_folder"]:
            yield from _carried(path, self.stored["store_folder"], self.store.file.parent)
        yield path.absolute()
        yield from _carried(path, self.stored["working_folder"], Path.cwd())

    def _changes(self, then: Stored, task: Task) -> Iterator[str]:
        """Of what a search's result depends on."""
        now, before = inputs_of(task), Settings(**parse(Settings, then["settings"]))
        for name, rule in rules(Settings).items():
            is_compared = rule.section not in LEAVE_THE_MODEL and rule.kind is not Path
            old, new = getattr(before, name), getattr(task.request.settings, name)
            if is_compared and name not in ("storage", "target") and old != new:
                yield f"{option(name)} was {_spelt(old)}, and is {_spelt(new)}"
        if (target := task.prepared.table.target) != before.target:
            yield f'the target was "{before.target}", and is "{target}"'
        if then["data_digest"] not in (None, now["data_digest"]):
            rows = then.get("rows", now["rows"])
            size = f" ({rows:,} rows then, {now['rows']:,} now)" if rows != now["rows"] else ""
            yield f"the data of {task.prepared.table.name} has changed{size}"
        if then.get("reference_digest", now["reference_digest"]) != now["reference_digest"]:
            yield "the trusted rows have changed"
        code = then.get("code", now["code"])
        if edited := [file for file in code if now["code"].get(file, code[file]) != code[file]]:
            yield f"{listing(edited)} has been edited; that run's artifacts hold it as it was"


def open_original(store: Store, uri: str) -> Original:
    run = get_run(store, uri)
    with TemporaryDirectory() as folder:
        path = download(store, uri, REQUEST, Path(folder))
        stored = json.loads(path.read_bytes()) if path else _from_tags(run, store)
    require_format(stored["format"], FORMAT, uri)
    return Original(run, stored, store)


def _from_tags(run: RunRecord, store: Store) -> Stored:
    """Runs of version 0.1 recorded only their data's name, so it is looked for here."""
    handed = read_handoff(store, run.id)
    data: Stored = {"not_kept": "a table"}
    if generated := _starting_with("generate.", run.params):
        data = {"generate": generated}
    elif "data" in run.params:
        data = {"path": run.params["data"]}
    task = {
        "data": data,
        "settings": handed.given,
        "ranges": {},
        "searches": run.tags.get("stage") != "train" or bool(handed.values),
        "experiment_file": None,
        "data_digest": run.tags.get("data_digest"),
    }
    folders = {"working_folder": ".", "store_folder": "."}
    libraries = _starting_with("version.", run.tags)
    return {"format": FORMAT, **folders, "environment": libraries, "tasks": {"": task}}


def _starting_with(prefix: str, values: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): values[key] for key in values if key.startswith(prefix)}


def _carried(path: Path, old: str, new: Path) -> Iterator[Path]:
    with suppress(ValueError):  # on Windows, they may be on different drives
        yield Path(os.path.normpath(new / os.path.relpath(path, old)))


def _spelt(value: object) -> str:
    if value in (None, ()):
        return "not given"
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
