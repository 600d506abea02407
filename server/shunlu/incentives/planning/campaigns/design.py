"""A campaign's randomised design, and the folder that records it and is never overwritten.

`small` is the size of each half of the random slice, and of the weekly holdout.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.folders import staged_folder
from shunlu.incentives.planning.audience import Audience, best_rows
from shunlu.tables import Column, read_table, write_table

Rows = NDArray[np.intp]
FORMAT_VERSION = 1
RECORD, GROUPS, SEND, SLICE = "campaign.json", "groups.csv", "send.csv", "slice.parquet"
BESIDE_A_PLAN = ".campaign"


class Group(StrEnum):
    RANDOM_SENT = "A1"
    RANDOM_HELD = "A2"
    BEST_SENT = "B1"
    BEST_HELD = "B2"
    SLICE_SENT = "slice_sent"
    SLICE_HELD = "slice_held"


SENT = (Group.RANDOM_SENT, Group.BEST_SENT, Group.SLICE_SENT)
_MEANINGS = {
    Group.RANDOM_SENT: "chosen at random, and sent to",
    Group.RANDOM_HELD: "the holdout of A1",
    Group.BEST_SENT: "chosen by the model, and sent to",
    Group.BEST_HELD: "the holdout of B1",
    Group.SLICE_SENT: "a random sample for the next model, sent to",
    Group.SLICE_HELD: "the holdout of slice_sent",
}


def trial(shuffled: Rows, uplift: NDArray[np.float32], sends: int, small: int) -> dict[Group, Rows]:
    """Half of the sends go to users chosen at random, and half to the model's top users."""
    by_model = (sends + 1) // 2
    groups, rest = _with_slice(shuffled, sends, small, needed=4 * by_model)
    a1, a2, b1, b2 = np.array_split(rest, 4)
    return groups | {
        Group.RANDOM_SENT: a1[: sends - by_model],
        Group.RANDOM_HELD: a2[: sends - by_model],
        Group.BEST_SENT: best_rows(b1, uplift, by_model),
        Group.BEST_HELD: best_rows(b2, uplift, by_model),
    }


def weekly(
    shuffled: Rows, uplift: NDArray[np.float32], sends: int, small: int
) -> dict[Group, Rows]:
    """All sends go to the model's top users, a few of whom are held out at random."""
    wanted = sends + small
    groups, rest = _with_slice(shuffled, sends, small, needed=wanted)
    best = rest[np.isin(rest, best_rows(rest, uplift, wanted))]  # Still shuffled.
    held = -(-len(best) * small // wanted)
    return groups | {Group.BEST_SENT: best[held:], Group.BEST_HELD: best[:held]}


def group_rows(groups: Mapping[Group, Rows]) -> list[tuple[str, str, str]]:
    rows = ((each, f"{len(groups[each]):,}", _MEANINGS[each]) for each in Group if each in groups)
    return [("group", "users", "meaning"), *rows]


def _with_slice(
    shuffled: Rows, sends: int, small: int, needed: int
) -> tuple[dict[Group, Rows], Rows]:
    sent, held, rest = np.split(shuffled, [small, 2 * small])
    if len(rest) < needed:
        message = (
            f"{sends:,} needs an audience of {needed + 2 * small:,}, with those who "
            f"are held out, and this one has {len(shuffled):,}."
        )
        raise InvalidInput("SMALL_AUDIENCE", message, "--count")
    return {Group.SLICE_SENT: sent, Group.SLICE_HELD: held}, rest


class PlanForecast(msgspec.Struct, frozen=True, kw_only=True):
    """It is what `coupons plan` printed, to be set beside what happened."""

    outcome: str
    gain: str
    spend: str
    days: float


class DesignRecord(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    mode: str
    send_time_s: float
    seed: int
    control: str
    forecast: PlanForecast | None = None
    """A plan of coupons has one. Its only groups are the model's."""


@dataclass(frozen=True)
class CampaignDesign:
    record: DesignRecord
    user_ids: list[str]
    groups: list[str]
    has_digests: bool = False
    """A dictionary knows its users only by the digests of their ids, here in hexadecimal."""


def check_new(folder: Path, flag: str) -> None:
    if folder.is_file() or any(folder.glob("*")):
        message = f"{folder} is not empty, and a design is never overwritten. Name a new folder."
        raise InvalidInput("BAD_OUTPUT", message, flag)


def write_design(
    folder: Path,
    record: DesignRecord,
    audience: Audience,
    groups: Mapping[Group, Rows],
    arms: Sequence[str],
) -> dict[str, list[str]]:
    """Returns the columns of the sends. `arms` has what each row of the audience would be sent."""
    ids = audience.table.texts("user_id")
    members = sorted((row, group) for group, rows in groups.items() for row in rows.tolist())
    arm_of = {row: arms[row] if group in SENT else record.control for row, group in members}
    sent = [row for row, group in members if group in SENT]
    sends = {"user_id": [ids[row] for row in sent], "arm": [arms[row] for row in sent]}
    sliced = [row for row, group in members if group in (Group.SLICE_SENT, Group.SLICE_HELD)]
    with staged_folder(folder) as staged:
        write_record(staged, record)
        columns = {
            "user_id": [ids[row] for row in arm_of],
            "group": [group.value for _, group in members],
            "arm": list(arm_of.values()),
        }
        write_table(staged / GROUPS, columns)
        write_table(staged / SEND, sends)
        # The features as they were before the send, for the next model.
        added = {"user_id": [ids[row] for row in sliced], "arm": [arm_of[row] for row in sliced]}
        audience.table.write_with(
            staged / SLICE, added, np.bincount(sliced, minlength=len(ids)) > 0
        )
    return sends


def write_record(folder: Path, record: DesignRecord) -> None:
    (folder / RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def read_record(folder: Path) -> DesignRecord:
    try:
        record = msgspec.json.decode((folder / RECORD).read_text("utf-8-sig"), type=DesignRecord)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        cause = f"{RECORD}: {error.strerror}" if isinstance(error, OSError) else error
        message = f"{folder} is not from `shunlu campaign design` or `coupons plan`: {cause}."
        raise InvalidInput("BAD_CAMPAIGN", message) from error
    if record.format_version > FORMAT_VERSION:
        raise InvalidInput("BAD_CAMPAIGN", f"{folder} needs a newer shunlu.")
    return record


def read_design(folder: Path) -> CampaignDesign:
    record = read_record(folder)
    columns = [Column("user_id", "text"), Column("group", "text")]
    table = read_table(folder / GROUPS, columns, timezone="UTC")
    if table.problems:
        raise InvalidInput("BAD_CAMPAIGN", " ".join(table.summary()))
    return CampaignDesign(record, table.texts("user_id"), table.texts("group"))


def neighbours(folder: Path, time_s: float, within_s: float) -> list[Path]:
    """Returns the campaigns in sibling folders that send within `within_s` of the time."""
    found = sorted(file.parent for file in folder.resolve().parent.glob(f"[!.]*/{RECORD}"))
    # Any trial of a budget leaves a folder beside its file, so those say nothing of what was sent.
    others = [each for each in found if each.suffix != BESIDE_A_PLAN]
    return [each for each in others if abs(read_record(each).send_time_s - time_s) < within_s]
