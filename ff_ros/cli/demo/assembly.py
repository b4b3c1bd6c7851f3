"""`ff_ros demo assembly`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default=Path("out"), metavar="DIR", help="where demo_assembly.png goes (default: out)")
    add("--pieces", type=int, choices=range(2, 101), default=9, metavar="N", help="2 to 100 (default: 9)")
    add("--keep-running", action="store_true", help="carry on until Ctrl-C, for RViz")
    add("--record", type=Path, metavar="FOLDER", help="write the pieces there as PLY files instead")


def run(arguments: argparse.Namespace) -> int:
    if arguments.record:
        from ff_ros.demo.pieces import record_pieces

        record_pieces(arguments.record.expanduser(), arguments.pieces)
        print(f"saved {arguments.record}; try: ff_ros assemble {arguments.record} --out {arguments.out}")
        return 0

    from ff_ros.demo.loopback import local_node

    with local_node("scanner", "/ff_ros_demo") as node:
        from ff_ros.demo.assembly import run_demo

        run_demo(node, arguments.out / "demo_assembly.png", arguments.pieces, arguments.keep_running)
    return 0
