"""Scores a data set that is too large for one machine, on Dask workers.

    pip install "dask[distributed]"
    python examples/score_on_dask.py model.tflite shards/ scores/

Each .npy file in shards/ holds samples for the model's one input, along an extra leading axis. The first output's
values go to a file of the same name in scores/. Without --scheduler it starts a local cluster; with it, the workers
need fastlite and both folders, but not the model: they get it from the pickled interpreter.
"""

import argparse
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import fastlite


def score(interpreter: fastlite.Interpreter, shard: Path, destination: Path) -> int:
    scores = interpreter.run_batch(np.load(shard, mmap_mode="r"))[0]
    np.save(destination / shard.name, scores)
    return len(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("shards", type=Path)
    parser.add_argument("scores", type=Path)
    parser.add_argument("--scheduler", help="address of a Dask scheduler")
    parser.add_argument("--workers", type=int, default=2, help="size of the local cluster")
    arguments = parser.parse_args()

    shards = sorted(arguments.shards.resolve().glob("*.npy"))
    if not shards:
        parser.error(f"{arguments.shards} has no .npy files")
    arguments.scores.mkdir(parents=True, exist_ok=True)
    interpreter = fastlite.Interpreter(arguments.model)

    cluster = arguments.scheduler or LocalCluster(n_workers=arguments.workers, dashboard_address=None)
    with Client(cluster) as client:
        # Each worker unpickles the interpreter once, and its tasks share the weights.
        remote = client.scatter(interpreter, broadcast=True, hash=False)
        tasks = [client.submit(score, remote, shard, arguments.scores.resolve()) for shard in shards]
        print(f"Scored {sum(client.gather(tasks))} samples in {len(shards)} shards")
    if isinstance(cluster, LocalCluster):
        cluster.close()


if __name__ == "__main__":
    main()
