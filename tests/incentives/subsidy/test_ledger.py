from concurrent.futures import ThreadPoolExecutor

from shunlu.incentives.subsidy.ledger import Redemption
from tests.incentives.subsidy.four_hour_campaign import HOUR_S, START_S, dictionary


def test_an_order_counts_once_in_a_batch_in_a_retry_and_after_a_restart(start):
    process, first = start(dictionary(5)), Redemption("a", START_S, 5)
    batch = [first, Redemption("a", START_S + 60, 9), Redemption("b", START_S + 60, 1)]
    assert process.subsidies.ledger.record(batch, START_S) == [None, first, None]
    assert process.redeem(0, a=5) == [first]
    restarted = start(dictionary(5))
    assert restarted.redeem(HOUR_S, a=5, c=2) == [first, None]
    assert process.spend() == restarted.spend() == (8, 3)


def test_a_campaign_pays_for_the_quotes_of_its_own_dates(start):
    process = start(dictionary(5))
    for at_s, amount in ((-1, 1), (0, 2), (4 * HOUR_S - 1, 4), (4 * HOUR_S, 8)):
        process.redeem(at_s, **{str(at_s): amount})
    assert process.spend() == (2 + 4, 2)
    process.promoted = dictionary(5, start_s=START_S + HOUR_S)
    assert process.spend() == (4 + 8, 2)


def test_sums_are_exact_and_do_not_overflow(start):
    process = start(dictionary(5))
    process.redeem(0, **{str(n): 0.1 for n in range(30)})
    assert process.spend() == (3, 30)
    process.redeem(0, **{f"large {n}": 1e12 for n in range(20)})
    assert start(dictionary(5)).spend() == (2e13 + 3, 50)


def test_the_loser_of_a_race_for_an_order_or_a_minute_loses_no_money(start):
    loser, winner = start(dictionary(5)), start(dictionary(5))
    loser.before_next_write(lambda: winner.redeem(0, both=1, winners=2))
    assert loser.redeem(0, both=8, losers=4) == [Redemption("both", START_S, 1), None]
    loser.before_next_write(lambda: winner.redeem(0, later=10))
    assert loser.redeem(0, last=20) == [None]
    assert loser.spend() == winner.spend() == (1 + 2 + 4 + 10 + 20, 5)


def test_every_process_is_sent_every_order_and_each_counts_once(start):
    processes = [start(dictionary(5)) for _ in range(3)]
    assert [each.spend() for each in processes] == [(0, 0)] * 3

    def counted(thread):
        orders = [(n + 7 * thread) % 40 for n in range(40)]
        return [n for n in orders if processes[thread % 3].redeem(3 * n, **{str(n): n}) == [None]]

    with ThreadPoolExecutor(6) as pool:
        assert sorted(n for each in pool.map(counted, range(6)) for n in each) == list(range(40))
    assert [each.spend() for each in processes] == [(39 * 40 / 2, 40)] * 3
