"""How the benchmarks show their figures."""

from pathlib import Path

from ff_ros.io.files.owned import write_json

Tables = dict[str, dict[str, dict[str, float]]]  # by table, row and figure


def show_tables(tables: Tables, json_path: Path | None) -> None:
    for table, rows in tables.items():
        for row, figures in rows.items():
            print(f"{table:<10} {row:<9} ", "  ".join(f"{name} {value:g}" for name, value in figures.items()))
    if json_path:
        write_json(json_path, tables)
