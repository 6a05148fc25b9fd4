"""Spread a list of pairs over a Dask cluster, whose workers have onnxproof and see the same files.

pip install distributed
python examples/zoo_on_dask.py pairs.jsonl [SCHEDULER_ADDRESS]
"""

import sys

from distributed import Client

from onnxproof.batch import compare_pairs, read_pairs


def main() -> int:
    pairs = read_pairs(sys.argv[1])
    # One thread a worker, since a process compares one pair at a time.
    client = Client(sys.argv[2]) if len(sys.argv) > 2 else Client(threads_per_worker=1, dashboard_address=None)
    with client:
        results = compare_pairs(pairs, executor=client.get_executor(pure=False), reports="reports/zoo")
    for result in results:
        print(f"{result.status:10}{result.id}")
    return 0 if all(result.status == "passed" for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
