"""Prints all the tables as Markdown, or those named: `make simulations T="size tail"`."""

import sys

from simulations import (
    adaptive,
    causal,
    conditional,
    factors,
    groups,
    independence,
    intervals,
    joint,
    outliers,
    samples,
    schemes,
    screening,
    tables,
    textbook,
)

TABLES = {
    "size": independence.size_table,
    "tail": independence.tail_table,
    "outliers": outliers.outliers_table,
    "power": independence.power_table,
    "textbook": textbook.textbook_table,
    "trend": textbook.trend_table,
    "rank": independence.rank_table,
    "cost": independence.cost_table,
    "adaptive-power": adaptive.power_table,
    "adaptive-samples": adaptive.samples_table,
    "adaptive-size": adaptive.size_table,
    "factor-error": factors.error_table,
    "coverage": intervals.coverage_table,
    "given-size": conditional.size_table,
    "given-peers": conditional.peers_table,
    "given-power": conditional.power_table,
    "given-limits": conditional.limits_table,
    "given-seasons": conditional.seasons_table,
    "given-calendars": conditional.calendars_table,
    "joint-size": joint.size_table,
    "joint-power": joint.power_table,
    "mmd-size": samples.size_table,
    "mmd-power": samples.power_table,
    "pc": causal.search_table,
    "groups": groups.groups_table,
    "clusters-size": schemes.cluster_size_table,
    "clusters-power": schemes.cluster_power_table,
    "series-size": schemes.series_size_table,
    "series-power": schemes.series_power_table,
    "screening": screening.error_table,
    "screen-groups": screening.groups_table,
    "pairs": tables.error_table,
    "lasso": tables.recovery_table,
}

for name in sys.argv[1:] or TABLES:
    if name not in TABLES:
        sys.exit(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    print(f"\n{name}\n")
    for index, row in enumerate(TABLES[name]()):
        print("|", " | ".join(row), "|", flush=True)
        if index == 0:
            print("|---" * len(row) + "|")
