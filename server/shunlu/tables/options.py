"""What the user says about how their files are written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from shunlu.errors import InvalidInput
from shunlu.geo import Datum
from shunlu.tables.columns import Column, bare, expected_names
from shunlu.tables.times import DateOrder


@dataclass(frozen=True)
class ReadOptions:
    """`timezone` is for times without an offset, and `renames` maps our names to the file's."""

    timezone: str = "UTC"
    renames: Mapping[str, str] = field(default_factory=dict)
    date_order: DateOrder | None = None
    datum: Datum = Datum.WGS84
    encoding: str | None = None
    notify: Callable[[str], None] = lambda note: None
    """This receives notes for the user, such as which encoding was detected."""
    remembered: Mapping[str, str] = field(default_factory=dict)
    """A model was trained with these renames. Each applies to a file that has its column."""

    def check_renames(self, **files: Sequence[Column]) -> None:
        """Refuses a rename of a column that none of a command's files has."""
        names = [column.name for columns in files.values() for column in columns]
        prefixed = [
            f"{file}.{column.name}" for file, columns in files.items() for column in columns
        ]
        for ours in self.renames.keys() - {*names, *prefixed}:
            message = f"{ours} is none of ours: {', '.join(dict.fromkeys(names))}."
            raise InvalidInput("MISSING_COLUMN", message, "--column")

    def renames_in(self, file: str) -> dict[str, str]:
        """`seats` applies to every file. `orders.seats` applies to that one alone, and wins."""
        return _applying_to(file, self.renames)

    def renames_for(self, file: str, header: Sequence[str]) -> dict[str, str]:
        """Adds the remembered renames whose columns are in the header."""
        names = set(map(bare, header))
        remembered = _applying_to(file, self.remembered).items()
        usable = {ours: theirs for ours, theirs in remembered if bare(theirs) in names}
        return usable | self.renames_in(file)

    def expected_names(self, file: str, columns: Sequence[Column]) -> set[str]:
        remembered = _applying_to(file, self.remembered).values()
        return expected_names(columns, self.renames_in(file)) | set(map(bare, remembered))


def _applying_to(file: str, renames: Mapping[str, str]) -> dict[str, str]:
    prefix = f"{file}."
    own = {k.removeprefix(prefix): v for k, v in renames.items() if k.startswith(prefix)}
    return {**renames, **own}
