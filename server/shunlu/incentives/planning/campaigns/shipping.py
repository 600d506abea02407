"""A coupon plan as a campaign: its holdout, and the record from which it is measured."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shunlu.errors import InvalidInput
from shunlu.folders import staged_folder
from shunlu.incentives.coupons.dictionary import KIND, Campaign, CouponDictionary
from shunlu.incentives.planning.campaigns import design
from shunlu.incentives.planning.campaigns.design import CampaignDesign, DesignRecord, Group
from shunlu.incentives.planning.coupons.options import Options
from shunlu.models.folder import open_model
from shunlu.models.repository import Artifact
from shunlu.tables import write_table
from shunlu.units import DAY_S

if TYPE_CHECKING:
    from shunlu.incentives.planning.coupons.forecast import Forecast
    from shunlu.incentives.planning.coupons.planner import Plan

DEFAULT_HOLDOUT, MIN_USERS = 0.1, 1_000


def holdout_of(options: Options, share: float | None, campaign: Campaign) -> NDArray[np.bool_]:
    """Marks the audience's rows by a hash, so that planning a campaign again keeps its holdout."""
    width = len(options.coupons.names)
    users = options.users[::width]
    if share is None:
        share = DEFAULT_HOLDOUT if options.usable[::width].sum() >= MIN_USERS else 0
    if not share:
        return np.zeros(len(users), bool)
    seed, ids = _seed(campaign), options.user_ids
    hashes = np.fromiter((xxh3_64_intdigest(id.encode(), seed) for id in ids), np.uint64, len(ids))
    return (hashes < share * 2**64)[users]


def record_of(forecast: "Forecast", campaign: Campaign, control: str) -> DesignRecord:
    return DesignRecord(
        mode="plan",
        send_time_s=campaign.starts_s,
        seed=_seed(campaign),
        control=control,
        forecast=design.PlanForecast(
            outcome=forecast.outcome,
            gain=forecast.gain_text,
            spend=forecast.spend_text,
            days=(campaign.ends_s - campaign.starts_s) / DAY_S,
        ),
    )


def check_design(folder: Path, files: Mapping[str, Path | None]) -> None:
    """`files` are the plan's other outputs, by flag. The folder is written whole, without them."""
    design.check_new(folder, "--design")
    for flag, file in files.items():
        if file and file.resolve().is_relative_to(folder.resolve()):
            message = f"{file} is inside --design, which is kept for the record. Put it elsewhere."
            raise InvalidInput("BAD_OUTPUT", message, flag)


def design_folders(named: Path | None, plan_file: Path | None, plan: "Plan") -> list[Path]:
    """A file has a folder beside it, which must never be left to describe an earlier plan."""
    folders = [named] if named else []
    if plan_file:
        beside = plan_file.with_name(f"{plan_file.name}{design.BESIDE_A_PLAN}")
        if (beside / design.RECORD).exists() or (len(plan.held_out) and not named):
            folders.append(beside)
    return folders


def write_design(folder: Path, record: DesignRecord, options: Options, plan: "Plan") -> None:
    def users(rows: NDArray[np.intp]) -> list[str]:
        return [options.user_ids[user] for user in options.users[rows].tolist()]

    sent, held = users(plan.rows), users(plan.held_out)
    arms = [options.coupons.names[code] for code in options.coupons.codes[plan.rows].tolist()]
    groups = [Group.BEST_SENT.value] * len(sent) + [Group.BEST_HELD.value] * len(held)
    columns = {"user_id": sent + held, "group": groups, "arm": arms + [record.control] * len(held)}
    with staged_folder(folder) as staged:
        design.write_record(staged, record)
        write_table(staged / design.GROUPS, columns)
        write_table(staged / design.SEND, {"user_id": sent, "arm": arms})


def with_record(dictionary: Artifact, record: DesignRecord) -> Artifact:
    data = dictionary.manifest.data | {"design": msgspec.to_builtins(record)}
    return dictionary._replace(manifest=msgspec.structs.replace(dictionary.manifest, data=data))


def read_shipped(folder: Path) -> CampaignDesign:
    """Reads a design's folder, or a version of the dictionary."""
    if not (folder / "manifest.json").exists():
        return design.read_design(folder)
    version = open_model(folder, KIND)
    if "design" not in version.manifest.data:
        message = f"{folder} has no holdout, since it was published from a table or by 0.1.0."
        raise InvalidInput("BAD_CAMPAIGN", message)
    record = msgspec.convert(version.manifest.data["design"], DesignRecord)
    digests, are_held = CouponDictionary(version).holdout_design()
    groups = [(Group.BEST_HELD if is_held else Group.BEST_SENT).value for is_held in are_held]
    return CampaignDesign(record, digests, groups, has_digests=True)


def _seed(campaign: Campaign) -> int:
    """Unnamed campaigns differ by their first day, or they would all hold out the same users."""
    key = campaign.name or f"day {campaign.starts_s // DAY_S:.0f}"
    return xxh3_64_intdigest(key.encode(errors="replace")) >> 32
