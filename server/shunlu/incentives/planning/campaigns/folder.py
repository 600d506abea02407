"""A campaign's folder: the record of its randomisation, which nothing overwrites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.folders import staged_folder
from shunlu.incentives.planning.audience import Audience
from shunlu.incentives.planning.campaigns.design import SENT, Group, Rows
from shunlu.tables import Column, read_table, write_table

FORMAT_VERSION = 1
RECORD, GROUPS, SEND, SLICE = "campaign.json", "groups.csv", "send.csv", "slice.parquet"


class DesignRecord(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    mode: str
    send_time_s: float
    seed: int
    control: str


@dataclass(frozen=True)
class CampaignDesign:
    record: DesignRecord
    user_ids: list[str]
    groups: list[str]


def check_new(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        message = f"{folder} is not empty, and a design is never overwritten. Name a new folder."
        raise InvalidInput("BAD_OUTPUT", message, "--out")


def write_design(
    folder: Path,
    record: DesignRecord,
    audience: Audience,
    groups: Mapping[Group, Rows],
    arms: Sequence[str],
) -> None:
    """`arms` has what each row of the audience would be sent."""
    ids = audience.table.texts("user_id")
    members = sorted((row, group) for group, rows in groups.items() for row in rows.tolist())
    arm_of = {row: arms[row] if group in SENT else record.control for row, group in members}
    sent = [row for row, group in members if group in SENT]
    sliced = [row for row, group in members if group in (Group.SLICE_SENT, Group.SLICE_HELD)]
    with staged_folder(folder) as staged:
        (staged / RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
        columns = {
            "user_id": [ids[row] for row in arm_of],
            "group": [group.value for _, group in members],
            "arm": list(arm_of.values()),
        }
        write_table(staged / GROUPS, columns)
        write_table(
            staged / SEND, {"user_id": [ids[r] for r in sent], "arm": [arms[r] for r in sent]}
        )
        # The features as they were before the send, for the next model.
        added = {"user_id": [ids[row] for row in sliced], "arm": [arm_of[row] for row in sliced]}
        audience.table.write_with(
            staged / SLICE, added, np.bincount(sliced, minlength=len(ids)) > 0
        )


def read_record(folder: Path) -> DesignRecord:
    try:
        record = msgspec.json.decode((folder / RECORD).read_text("utf-8-sig"), type=DesignRecord)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        message = f"{folder} is not a folder from `shunlu campaign design`: {error}."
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
    """The campaigns in the folders beside this one that send so near the time."""
    others = sorted(file.parent for file in folder.resolve().parent.glob(f"[!.]*/{RECORD}"))
    return [each for each in others if abs(read_record(each).send_time_s - time_s) < within_s]
