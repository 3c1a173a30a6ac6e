"""endings.py CASE: the ways in which Python code ends a process. Each case is one function."""

import asyncio
import atexit
import concurrent.futures
import logging
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback


class ShardError(Exception):
    pass


def read_shard(number):
    raise ShardError(f"shard {number} is damaged")


def five_thousand_frames_deep(depth=5000):
    sys.setrecursionlimit(9000)
    return five_thousand_frames_deep(depth - 1) if depth else read_shard(7)


def shows_its_mappings():
    pickle.dumps([ShardError(sys.exc_info()), OSError(2, "gone"), ImportError("gone"), AttributeError("gone")])
    thread = threading.Thread(target=read_shard, args=(7,))
    thread.start()
    thread.join()
    atexit.register(lambda: os.system(f"cat /proc/{os.getpid()}/maps"))
    sys.excepthook = lambda *_: sys.exit(1)
    read_shard(7)


def uncaught():
    read_shard(7)


def chained():
    try:
        open("/no/such/shard")
    except OSError as error:
        raise ShardError("cannot start") from error


def raised_by_c_code():
    return {}["wombat"]


def with_its_own_hook():
    sys.excepthook = lambda *_: None
    read_shard(7)


def with_a_hook_that_exits():
    sys.excepthook = lambda *_: os._exit(4)
    read_shard(7)


def handler_exits_at_once():
    try:
        read_shard(7)
    except ShardError:
        os._exit(3)


def log_and_die():
    os._exit(3)


def handler_calls_a_function_that_gives_up():
    try:
        read_shard(7)
    except ShardError:
        log_and_die()


def handler_carries_on_and_exits_later():
    try:
        read_shard(7)
    except ShardError:
        check_arguments()


def child_runs_past_its_timeout():
    subprocess.run(["sleep", "1000"], timeout=0.2)


def handler_logs_and_exits():
    try:
        read_shard(7)
    except ShardError:
        logging.exception("giving up")
        sys.exit(2)


def in_a_task():
    async def load():
        read_shard(7)

    asyncio.run(load())


def recursion():
    recursion()


def hostile_text():
    raise ValueError("\x1b[2J训练\udcff" + "x" * 100_000)


def child_of(method):
    child = multiprocessing.get_context(method).Process(target=read_shard, args=(7,))
    child.start()
    child.join()
    sys.exit(child.exitcode)


def in_a_forked_child():
    child_of("fork")


def in_a_spawned_child():
    child_of("spawn")


def in_a_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(read_shard, [7])


def in_an_executor():
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        executor.submit(read_shard, 7).result()


def in_a_subprocess():
    subprocess.run([sys.executable, __file__, "uncaught"], check=True)


def after_a_thread_died():
    loader = threading.Thread(target=read_shard, args=(7,))
    loader.start()
    loader.join()
    raise TimeoutError("no batch came")


def after_a_routine_kill():
    helper = subprocess.Popen(["sleep", "100"])
    helper.kill()
    helper.wait()
    read_shard(7)


def after_many_logged():
    for number in range(2000):
        try:
            raise KeyError(number)
        except KeyError:
            traceback.format_exc()
    read_shard(7)


def check_arguments():
    sys.exit("no such model")


def exit_with_a_message():
    check_arguments()


def exit_by_raising():
    raise SystemExit(5)


def interrupted():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(100)


def recovers():
    try:
        read_shard(7)
    except ShardError:
        logging.exception("trying again")
    try:
        sys.exit(2)
    except SystemExit:
        pass
    subprocess.run([sys.executable, __file__, "uncaught"], check=False)
    subprocess.run("yes | head -1; false", shell=True, check=False)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.apply_async(time.sleep, (100,))
        pool.apply_async(read_shard, (7,)).wait()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
