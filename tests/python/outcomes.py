"""outcomes.py CASE: jobs whose outcome, or whose ranks, decide what is reported. Each case is one function."""

import contextlib
import multiprocessing.connection
import os
import pickle
import signal
import subprocess
import sys
import time


def launch(case, ranks, world_size=None):
    """As torchrun does, it ends the other ranks once one has failed."""
    place = {"WORLD_SIZE": str(world_size or ranks), "TORCHELASTIC_RUN_ID": "run"}
    command = [sys.executable, __file__, case]
    started = [subprocess.Popen(command, env=os.environ | place | {"RANK": str(rank)}) for rank in range(ranks)]
    sys.exit(max(abs(rank.wait()) for rank in started))


def catches_a_timeout():
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(["sleep", "100"], timeout=0.2)


def survives_a_crash():
    subprocess.run([sys.executable, "-c", "import ctypes; ctypes.string_at(0)"])


def expects_its_helper_to_fail():
    subprocess.run([sys.executable, "-c", "import no_such_accelerator"])
    time.sleep(0.5)
    sys.exit(3)


def lose_a_peer():
    raise RuntimeError("[gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:4000")


def rank_leaves_early():
    if "RANK" not in os.environ:
        launch("rank_leaves_early", 2)
    if os.environ["RANK"] == "0":
        time.sleep(1)
        lose_a_peer()


def last_rank_is_elsewhere():
    if "RANK" not in os.environ:
        launch("last_rank_is_elsewhere", 2, world_size=3)
    lose_a_peer()


def checkpoint_is_truncated():
    if "RANK" not in os.environ:
        launch("checkpoint_is_truncated", 2)
    if os.environ["RANK"] == "1":
        pickle.loads(b"")
    time.sleep(1)
    ours, theirs = multiprocessing.connection.Pipe()
    theirs.close()
    ours.recv()


def save_on_preemption(*_):
    raise OSError("the checkpoint's folder is read-only")


def raises_in_its_handler():
    signal.signal(signal.SIGTERM, save_on_preemption)
    print("ready", flush=True)
    time.sleep(100)


globals()[sys.argv[1]]()
