"""Which campaigns keep running when another is promoted, and how one is ended early."""

import time
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from shunlu.errors import InvalidInput, NotFound
from shunlu.incentives.coupons.dictionary import KIND, Campaign, dictionary_of
from shunlu.models.registry import Succession
from shunlu.models.repository import Artifact, Repository, Version

MAX_LIVE = 16


def succession(repository: Repository, version: Version, serving: Sequence[int]) -> Succession:
    """A campaign replaces that of its own name. One without a name replaces them all."""
    if version.name != KIND:
        return Succession()
    new, now_s = Campaign.of(version), time.time()
    kept, notes = [], []
    for number in serving:
        try:
            old = _campaign(repository, number)
        except InvalidInput as error:
            notes.append(f"It replaces {KIND}/{number}. {error}")
            continue
        label = f"{_title(old)} ({KIND}/{number})"
        is_same = new.key(str(version)) == old.key(f"{KIND}/{number}")
        dates = old.starts_s, old.ends_s
        is_replan = is_same and new.overlap_s(*dates) > 0 and new.is_replan_of(*dates)
        if old.ends_s <= now_s and not is_replan:
            continue
        if is_same and new.closes:
            notes.append(f"It ends {label}.")
        elif is_replan:
            notes.append(
                f"It replaces {label}. Users keep the coupons that they were granted, and those "
                "count against the new budget. For a fresh budget, use a new name."
            )
        elif is_same or not (new.name or new.closes):
            advice = "To run both, name the new one with --campaign."
            if new.name:
                advice = "Its budget starts afresh. To extend the old one, give the same --starts."
            notes.append(f"It replaces {label}, whose coupons are no longer served. {advice}")
        else:
            kept.append(number)
            notes.append(f"Still live: {label}, {old.dates}.")
    if len(kept) >= MAX_LIVE:
        message = (
            f"{version} is not promoted: {len(kept)} campaigns are live, which is the limit. "
            "End one with `shunlu coupons end`."
        )
        raise InvalidInput("TOO_MANY_CAMPAIGNS", message)
    if kept and not new.closes:
        notes.append("A user in several campaigns gets the newest one's coupon.")
    return Succession(tuple(kept), notes)


def by_precedence(serving: Sequence[tuple[str, Campaign]]) -> list[int]:
    """Takes keys and campaigns, the latest promotion first, and returns their indices in order.

    A newer campaign comes first, but a version that only ends one takes that one's place.
    """
    order: list[int] = []
    for at, (_, campaign) in reversed(list(enumerate(serving))):
        ahead = (n + 1 for n, other in enumerate(order) if serving[other][0] in campaign.newer)
        order.insert(max(ahead, default=0), at)
    return order


def details(repository: Repository, name: str, number: int) -> list[str]:
    if name != KIND:
        return []
    campaign = _campaign(repository, number)
    budget = [] if campaign.budget is None else [f"budget {campaign.budget:,.10g}"]
    has_ended = campaign.ends_s <= time.time()
    return [f"{_title(campaign)} {campaign.dates}", *budget, *(["ended"] if has_ended else [])]


def closing_version(
    repository: Repository, name: str, now_s: float, *, keep_granted: bool
) -> Artifact:
    """Returns a version of that live campaign which has no users, and so grants nothing more."""
    campaigns = {n: _campaign(repository, n) for n in repository.state(KIND).serving}
    serving = [(each.key(f"{KIND}/{n}"), each) for n, each in campaigns.items()]
    live = {each.name: (key, each) for key, each in serving if each.ends_s > now_s}
    if name not in live:
        others = f" These are: {', '.join(map(repr, live))}." if live else ""
        raise NotFound("NOT_FOUND", f"No campaign called {name!r} is live.{others}")
    key, old = live[name]
    ends_s = old.ends_s if keep_granted else now_s
    keys = [serving[at][0] for at in by_precedence(serving)]
    starts_s, newer = min(old.starts_s, ends_s), keys[: keys.index(key)]
    closed = replace(old, starts_s=starts_s, ends_s=ends_s, closes=key, newer=newer)
    return dictionary_of(closed, [], np.zeros(0, np.int16))


def _campaign(repository: Repository, number: int) -> Campaign:
    return Campaign.of(Version(KIND, number, repository.manifest(KIND, number), b"", {}))


def _title(campaign: Campaign) -> str:
    return f"campaign {campaign.name!r}" if campaign.name else "the unnamed campaign"
