import os

import flock


def train(bird):
    if bird == "2":
        os.mkfifo("shard-2")
        print("stuck", flush=True)
        open("shard-2").close()
    flock.gather()


train(os.environ["FLOCK_BIRD"])
