"""What each `--effort` stands for. These are amounts of work, never a time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    folds: int = 5  # into which the rows are dealt
    members: int = 5  # folds that get a network of their own
    width: float = 1.0  # of the hidden layers, as a share of the kind's own
    searches: bool = True  # even where the user gives no --trials, --study or range
    pilots: bool = True  # to choose the link and the length, even where they seldom change them
    finalists: int = 1  # the most trials that the model blends. With more, more is searched too.


EFFORTS = {
    "quick": Effort(members=3, width=0.5, searches=False, pilots=False),
    "normal": Effort(),
    "thorough": Effort(folds=10, members=10, finalists=6),
}
