"""What each `--effort` stands for. These are amounts of work, never a time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    folds: int = 5  # into which the rows are dealt
    members: int = 5  # folds that get a network of their own
    size: float = 1.0  # a share of the kind's own: of the layers' widths, and of the cosines
    most_layers: int | None = None  # hidden ones
    searches: bool = True  # even where the user gives no --trials, --study or range
    pilots: bool = True  # to choose the link and the length, even where they seldom change them
    finalists: int = 1  # the most trials that the model blends. With more, more is searched too.


EFFORTS = {
    "quick": Effort(members=3, size=0.5, most_layers=2, searches=False, pilots=False),
    "normal": Effort(),
    "thorough": Effort(folds=10, members=10, finalists=6),
}
