"""Forks workers from an open router, as a pre-forking server does, and kills them at random.

Each appends "id value" to a file once its reward has been acknowledged.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path

from langgraph_bandit import StoreUnavailable
from tests.support import two_arms

WORKERS, KILLS = 8, 100


def build(store):
    return two_arms(store, policy="auto", judge=lambda outputs: 0.5, seed=0)


def serve(router, acknowledged):
    chance = random.Random()
    with Path(acknowledged).open("ab", buffering=0) as file:
        while True:
            decision = router.choose(f"task {chance.randrange(50)}")
            router.finish(decision.id, outputs="answer", cost=0.01)
            value = float(decision.arm == "good")
            try:
                router.reward(decision.id, value)
            except StoreUnavailable:
                continue
            file.write(f"{decision.id} {value}\n".encode())


def spawn(router, acknowledged):
    if pid := os.fork():
        return pid
    try:
        serve(router, acknowledged)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(1)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL, "a worker ended by itself"


def main(store, acknowledged):
    chance = random.Random(0)
    router = build(store)
    router.reward(router.choose("warm-up").id, 0.5)
    pids = [spawn(router, acknowledged) for _ in range(WORKERS)]
    try:
        for _ in range(KILLS):
            size = Path(acknowledged).stat().st_size
            while Path(acknowledged).stat().st_size == size:
                time.sleep(0.01)
            time.sleep(chance.uniform(0, 0.1))
            kill(pids.pop(chance.randrange(WORKERS)))
            pids.append(spawn(router, acknowledged))
    finally:
        for pid in pids:
            kill(pid)


if __name__ == "__main__":
    main(*sys.argv[1:])
