"""Which rows and columns were read, used and left out."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from pipeline.present.result import Result
from pipeline.settings import option
from pipeline.tables.identity import digest, hash_rows
from pipeline.tables.table import Table
from pipeline.tables.unseen import UnseenRows
from pipeline.text import count, listing

if TYPE_CHECKING:
    from pipeline.task import Task


def describe_task(task: "Task") -> Result:
    """What is known before any training."""
    table, split, columns = task.prepared.table, task.prepared.split, task.prepared.columns
    generated = asdict(task.truth) if task.truth and task.is_generated else {}
    return Result(
        params={**task.handoff.given, "target": table.target, "data": table.name}
        | {f"generate.{name}": value for name, value in generated.items()},
        tags={"data_digest": digest(split.hashes)},
        rows={
            "read": table.rows_read,
            "used": len(table.frame),
            "train": len(split.rows),
            "test": len(split.test),
        },
        files={"columns.json": columns.described},
        details={"left_out": columns.left_out},
        facts=_task_facts(task),
        notes=[*columns.notes, *_task_notes(task)],
    )


def describe_rows(rows: UnseenRows) -> Result:
    """The labelled rows that a stored model is given."""
    whole, notes = rows.whole, _unseen_notes(rows)
    if whole.rows_without_target:
        notes.append(f"Left out {count(whole.rows_without_target, 'row')} with no target.")
    if whole.wild:
        notes.append(
            f"Left out {count(whole.wild, 'row')} with an extreme label (--wild-labels drop)."
        )
    if whole.encoding:
        notes.append(f"Read {whole.name} as {whole.encoding}. If that is wrong, give --encoding.")
    return Result(
        params={"data": whole.name},
        tags={"data_digest": table_digest(whole)},
        rows={"read": whole.rows_read, "used": len(rows.table.frame), "seen": rows.left_out},
        facts={"Weights": f'by "{whole.weight}"'} if whole.weight else {},
        notes=notes,
    )


def table_digest(table: Table) -> str:
    return digest(hash_rows(table.frame, table.frame.columns))


def _task_facts(task: "Task") -> dict[str, str]:
    table, split, columns = task.prepared.table, task.prepared.split, task.prepared.columns
    data = f"{count(len(table.frame), 'row')}, {count(len(columns.plan['columns']), 'input')}"
    if table.rows_without_target:
        data += f"; left out {count(table.rows_without_target, 'row')} with no target"
    if table.weight:
        data += f'; weighted by "{table.weight}"'
    if table.weightless:
        data += f", without {count(table.weightless, 'row')} of weight 0"
    if table.wild:
        data += f"; left out {count(table.wild, 'row')} with an extreme label (--wild-labels drop)"
    if table.encoding:
        data += f"; read as {table.encoding} text"
    if task.is_generated:
        data += "; generated for this run"
    parts = f"{len(split.rows):,} to learn from, {len(split.test):,} to test"
    if split.copies:
        parts += (
            f", with {count(split.copies, 'repeated row')} kept on the same side as the original"
        )
    if group := task.settings.group:
        parts += f', with no group of "{group}" in both'
    if time := task.settings.time:
        parts += f'; trained on "{time}" up to {split.last_time}'
    facts = {"Data": data, "Split": parts}
    if columns.left_out:
        facts["Left out"] = listing([f'"{name}" ({why})' for name, why in columns.left_out.items()])
    return facts


def _task_notes(task: "Task") -> list[str]:
    notes = []
    split = task.prepared.split
    if 2 * split.replicates > len(split.units):
        notes.append(
            "Most rows are equal to another row. With so few distinct values that happens by "
            "chance, so they count as separate measurements, and may be both trained and tested on."
        )
    if task.scaler_refitted:
        notes.append("The inputs differ from those of --from, so the scaler was fitted again.")
    if changed := task.values_outdated_by:
        notes.append(f"The run of --from had another {option(changed)}, so its search is not used.")
    return notes + (_unseen_notes(task.reference) if task.reference else [])


def _unseen_notes(rows: UnseenRows) -> list[str]:
    name = rows.whole.name
    if not rows.has_record:
        return ["There is no record of the rows that the model has seen, so all were used."]
    if rows.equal_by_chance:
        return [
            f"{rows.equal_by_chance:,} of the rows of {name} equal one that the model was fitted "
            "on. With so few distinct values that happens by chance, so none was left out."
        ]
    if rows.left_out:
        return [
            f"Left out {count(rows.left_out, 'row')} of {name} that the model has already seen."
        ]
    return []
