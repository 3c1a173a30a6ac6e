"""outside.py CASE: failures whose cause is outside the process, and controls in which the same error has another."""

import atexit
import contextlib
import gzip
import http.client
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import zipfile


def beside(work, *arguments):
    """Runs it in a forked process, and returns once that has said that it is ready, or has ended."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=work, args=(theirs, *arguments), daemon=True)
    process.start()
    theirs.close()
    with contextlib.suppress(EOFError):
        return process, ours.recv()
    process.join()
    return process, None


def write(path, text="weights"):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)


def mount(point, options):
    os.mkdir(point)
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "volume", point], check=True)


# ---- Who touched the file ----


def commit_checkpoint(_):
    os.rename("staging", "final")


def folder_renamed():
    write("staging/model.pt")
    beside(commit_checkpoint)
    write_state = open("staging/state.pt", "w")
    write_state.close()


def removed_by_a_command():
    write("cache/shard-7")
    subprocess.run(["rm", "-r", "cache"], check=True)
    shutil.copy("cache/shard-7", "copy")


def removed_by_itself():
    with tempfile.TemporaryDirectory(dir=".") as folder:
        write(folder + "/index")
    open(folder + "/index").close()


def never_existed():
    write("cache/shard-7")
    shutil.rmtree("cache")
    os.mkdir("cache")
    open("cache/shard-8").close()


def made_by_another():
    beside(lambda _: os.mkdir("output"))
    os.mkdir("output")


def folder_made_too_late():
    def make_folder(ready):
        ready.send(None)
        time.sleep(0.2)
        os.mkdir("output")

    maker, _ = beside(make_folder)
    atexit.register(maker.join)
    open("output/model.pt", "w").close()


def write_slowly(ready):
    with open("state.pkl", "wb") as file:
        file.write(pickle.dumps(list(range(1000)))[:500])
        file.flush()
        ready.send(None)
        time.sleep(100)


def still_being_written():
    beside(write_slowly)
    with open("state.pkl", "rb") as file:
        pickle.load(file)


def writer_was_killed():
    writer, _ = beside(write_slowly)
    writer.kill()
    writer.join()
    with open("state.pkl", "rb") as file:
        pickle.load(file)


def written_wrongly():
    beside(lambda _: write("config.json", '{"lr": '))
    with open("config.json") as file:
        json.load(file)


def read_samples(archive):
    for _ in range(2000):
        for name in archive.namelist():
            archive.read(name)


def archive_opened_before_a_fork():
    with zipfile.ZipFile("samples.zip", "w") as archive:
        for sample in range(50):
            archive.writestr(str(sample), os.urandom(20000))
    archive = zipfile.ZipFile("samples.zip")

    def worker(ready):
        ready.send(None)
        while True:
            with contextlib.suppress(Exception):
                read_samples(archive)

    beside(worker)
    # The first failure can come before the worker has sought after this process, which is the next case.
    for _ in range(5):
        with contextlib.suppress(Exception):
            read_samples(archive)
    read_samples(archive)


def read_overtakes_a_seek():
    with open("samples.gz", "wb") as file:
        file.write(gzip.compress(b"weights"))
    # Only seeks that come close together are recorded, so there are several chances.
    descriptors = [os.open("samples.gz", os.O_RDONLY) for _ in range(3)]
    ours, theirs = multiprocessing.Pipe()

    def worker():
        for descriptor in descriptors:
            theirs.send(os.lseek(descriptor, 0, os.SEEK_SET))
            theirs.recv()
            theirs.send(os.read(descriptor, 4))
        time.sleep(60)

    multiprocessing.get_context("fork").Process(target=worker, daemon=True).start()
    for descriptor in descriptors:
        ours.recv()
        ours.send(os.lseek(descriptor, 0, os.SEEK_SET))
        ours.recv()
    gzip.decompress(os.read(descriptor, 100))


def archive_is_damaged():
    write("samples.gz", "no gzip")
    gzip.open("samples.gz").read()


# ---- Storage ----


def disk_full_behind_a_library():
    mount("volume", "size=64k")
    with sqlite3.connect("volume/metrics.db") as database:
        database.execute("create table blobs as select zeroblob(1000000)")


def out_of_inodes():
    mount("volume", "nr_inodes=4")
    for shard in range(9):
        write(f"volume/{shard}")


def full_log_is_not_the_cause():
    mount("volume", "size=4k")
    with contextlib.suppress(OSError):
        write("volume/log", "x" * 10000)
    raise RuntimeError("the loss is NaN")


def mounted_read_only():
    mount("volume", "ro")
    write("volume/model.pt")


# ---- The other end ----


def listen(ready, host="127.0.0.1"):
    with socket.create_server((host, 0)) as server:
        ready.send(server.getsockname()[1])
        time.sleep(100)


def port_held_by_a_sibling():
    _, port = beside(listen)
    socket.create_server(("127.0.0.1", port))


def port_held_outside():
    socket.create_server(("127.0.0.1", int(sys.argv[2])))


def serve_once(ready):
    with socket.create_server(("127.0.0.1", 0)) as server:
        ready.send(server.getsockname()[1])
        connection, _ = server.accept()
        connection.recv(4096)
    os._exit(0)


def server_ended_well():
    _, port = beside(serve_once)
    client = http.client.HTTPConnection("127.0.0.1", port)
    client.request("GET", "/shard")
    client.getresponse()


def server_on_another_address():
    _, port = beside(listen, "127.0.1.1")
    socket.create_connection(("127.0.0.1", port), timeout=5)


def server_has_gone():
    server, port = beside(serve_once)
    with socket.create_connection(("127.0.0.1", port)) as first:
        first.send(b"x")
    server.join()
    socket.create_connection(("127.0.0.1", port))


def no_server():
    socket.create_connection(("127.0.0.1", 9))


def connect_unanswered():
    server = socket.create_server(("127.0.0.1", 0), backlog=0)
    return [socket.create_connection(server.getsockname(), timeout=0.3) for _ in range(9)]


# ---- Timers ----


def set_deadline():
    signal.alarm(1)


def forgotten_alarm():
    set_deadline()
    time.sleep(100)


def alarm_handler_raises():
    def give_up(*_):
        raise RuntimeError("no reward")

    signal.signal(signal.SIGALRM, give_up)
    forgotten_alarm()


def own_bug():
    return {}["lr"]


# A real job takes a while to shut down, and its mounts and its network can be read meanwhile.
atexit.register(time.sleep, 0.5)
globals()[sys.argv[1]]()
