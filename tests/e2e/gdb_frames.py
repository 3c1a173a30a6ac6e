"""Run by gdb on a core file: writes the program counters of each thread's physical frames to gdb.json."""

import json

import gdb

gdb.execute("set backtrace past-main on")
threads = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frames = []
    frame = gdb.newest_frame()
    while frame is not None:
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            frames.append({"address": hex(frame.pc()), "signal": frame.type() == gdb.SIGTRAMP_FRAME})
        frame = frame.older()
    threads[thread.ptid[1]] = frames
with open("gdb.json", "w") as out:
    json.dump(threads, out)
