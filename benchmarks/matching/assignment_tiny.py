"""Tiny random assignments against brute force, by the tests' reference. It takes no data."""

from collections import Counter

from tests.matching.assignment.brute_force import tiny_cases
from tests.matching.random_towns import RandomTown

# The search was not mended on these towns.
SEEDS, CASES_A_TOWN = range(1000, 1050), 10

if __name__ == "__main__":
    counts = Counter[str]()
    for seed in SEEDS:
        for case in tiny_cases(RandomTown(seed), CASES_A_TOWN):
            case.check_plans()
            solution, best = case.solved[0], case.most_riders()
            counts["cases, all with valid plans"] += 1
            counts["optimal"] += sum(len(each.offers) for each in solution.proposals) == best
            counts["optimal in turn"] += solution.in_turn_count == best
            counts["with a bound below the optimum"] += solution.upper_bound < best
    print(", ".join(f"{count} {name}" for name, count in counts.items()))
