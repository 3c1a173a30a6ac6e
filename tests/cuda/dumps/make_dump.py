"""Makes up a GPU core dump around a real cubin, in the layout of NVIDIA's cudacoredump.h. No driver wrote it."""

import argparse
import re
import struct
import subprocess
import tempfile
from pathlib import Path

SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
SYMTAB, STRTAB, RELA, REL, EXECUTABLE, LOUSER = 2, 3, 4, 9, 4, 0x80000000
(IMAGE, BACKTRACE, DEVICES, CONTEXTS, SMS, GRIDS, BLOCKS, WARPS, THREADS, MODULES, METADATA) = (*range(7, 17), 22)
REGISTERS, PREDICATES = 5, 17


def relocate(cubin, base):
    """Loads the code at `base`, as the driver does. Returns the image, and the range of each function."""
    image = bytearray(cubin)
    (start,), (count,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    sections = [list(SECTION.unpack_from(image, start + SECTION.size * i)) for i in range(count)]
    for i, section in enumerate(sections):
        if section[2] & EXECUTABLE:
            section[3] = base + section[4]
            SECTION.pack_into(image, start + SECTION.size * i, *section)
    table = next(section for section in sections if section[1] == SYMTAB)
    values, functions = [], {}
    for at in range(table[4], table[4] + table[5], SYMBOL.size):
        name, info, other, index, value, size = SYMBOL.unpack_from(image, at)
        values.append(value + (sections[index][3] if index < count else 0))
        SYMBOL.pack_into(image, at, name, info, other, index, values[-1], size)
        text = image[sections[table[6]][4] + name :].partition(b"\0")[0].decode()
        if info & 15 == 2 and size > 0:
            functions[text] = range(values[-1], values[-1] + size)
    for section in sections:
        target = sections[section[7]] if section[1] in (REL, RELA) else None
        if target and not target[2] & EXECUTABLE:
            for at in range(section[4], section[4] + section[5], section[9]):
                offset, info = struct.unpack_from("<QQ", image, at)
                where = target[4] + offset
                (addend,) = struct.unpack_from("<q", image, at + 16 if section[1] == RELA else where)
                struct.pack_into("<Q", image, where, values[info >> 32] + addend)
    return bytes(image), functions


def address_of_line(image, mark):
    """The first instruction of the line of kernels.cu that has this comment, going by binutils."""
    source = Path(__file__).with_name("kernels.cu").read_text().splitlines()
    line = next(i + 1 for i, text in enumerate(source) if text.endswith(f"// {mark}"))
    with tempfile.NamedTemporaryFile() as file:
        file.write(image)
        file.flush()
        table = subprocess.run(["readelf", "--debug-dump=decodedline", "-W", file.name], capture_output=True, text=True)
    rows = re.findall(r"^(\S+) +(\d+|-) +(0x[0-9a-f]+)", table.stdout, re.M)
    return next(
        int(row[2], 16)
        for row, following in zip(rows, rows[1:])
        if row[:2] == ("kernels.cu", str(line)) and following[2] != row[2]
    )


class Dump:
    def __init__(self):
        self.sections, self.strings = [], bytearray(1)

    def text(self, text):
        self.strings += text.encode() + b"\0"
        return len(self.strings) - len(text) - 1

    def add(self, name, kind, rows, owner=(0, 0)):
        size = 0 if kind == IMAGE else len(rows[0])
        self.sections.append((f".cudbg.{name}", LOUSER + kind, b"".join(rows), *owner, size))
        return len(self.sections)

    def to_bytes(self):
        sections = [*self.sections, (".strtab", STRTAB, bytes(self.strings), 0, 0, 0)]
        names = b"\0" + b"".join(section[0].encode() + b"\0" for section in sections) + b".shstrtab\0"
        sections.append((".shstrtab", STRTAB, names, 0, 0, 0))
        body, headers = bytearray(64), bytearray(SECTION.size)
        for name, kind, content, link, info, size in sections:
            at = names.index(b"\0" + name.encode() + b"\0") + 1
            headers += SECTION.pack(at, kind, 0, 0, len(body), len(content), link, info, 1, size)
            body += content + bytes(-len(content) % 8)
        count = len(sections) + 1
        body[:64] = b"\x7fELF\2\1\1\x33\7" + struct.pack(
            "<7xHHIQQQIHHHHHH", 4, 0xBE, 1, 0, 0, len(body), 0, 64, 0, 0, SECTION.size, count, count - 1
        )
        return bytes(body + headers)


def make(options):
    dump, device, old = Dump(), options.device, options.old_driver

    def row(layout, *values, old_size=None):
        """Fields that are not given are 0. An old driver's rows are shorter."""
        fields = len(struct.unpack(layout, bytes(struct.calcsize(layout))))
        return struct.pack(layout, *values, *[0] * (fields - len(values)))[: old_size if old else None]

    cubin = options.cubin.read_bytes()
    image, functions = relocate(cubin, 0x7F0000100000)
    entry = next(code.start for name, code in functions.items() if options.kernel in name and name[0] != "$")
    pc = address_of_line(image, options.line) if options.line else entry + 0x20
    callers = [address_of_line(image, options.caller) + 0x10] if options.caller else []

    if not old:
        dump.add("meta", METADATA, [row("<Q6I", dump.text("make_dump.py"), 595, 45, 13, 2, 47, options.time)])
    names = [dump.text(text) for text in ("NVIDIA H100", "GH100", f"sm_{options.arch}")]
    shape = (2, 64, 32, 255, 8, options.arch // 10, 0, 16, 0, 63, 8, 16)
    rows = [row("<3Q16I", *names, i, 0x38 + i, 0, *shape, old_size=80) for i in range(device + 1)]
    devices = dump.add("devtbl", DEVICES, rows)
    for i in range(device):
        for name, kind, layout in (("ctxtbl", CONTEXTS, "<4Q2I"), ("gridtbl", GRIDS, "<7Q20I")):
            dump.sections.append((f".cudbg.{name}.dev{i}", LOUSER + kind, b"", devices, i, struct.calcsize(layout)))
        dump.add(f"smtbl.dev{i}", SMS, [row("<4IQ4IQ", sm) for sm in range(2)], (devices, i))
    at, owner = f"dev{device}", (devices, device)
    contexts = dump.add(f"ctxtbl.{at}", CONTEXTS, [row("<4Q2I", 0x1000, 0, 0, 0, device, options.thread)], owner)
    modules = dump.add(f"modtbl.{at}.ctx0", MODULES, [row("<Q", 0x2100), row("<Q", 0x2000)], (contexts, 0))
    dump.add(f"relfimg.{at}.ctx0", IMAGE, [relocate(cubin, 0x7F0000900000)[0]], (modules, 0))
    dump.add(f"relfimg.{at}.ctx0", IMAGE, [image], (modules, 1))
    grid = (0x1000, 0x3000, entry, 0x2000, 0, 0x210, 2, 0, 2, 16, 40, 3, 1, 64, 1, 1, 0, options.thread)
    dump.add(f"gridtbl.{at}", GRIDS, [row("<7Q20I", 9, *grid, old_size=120)], owner)

    exact = int(not options.inexact)
    rows = [row("<4IQ4IQ", 0, old_size=8), row("<4IQ4IQ", 1, 0, options.exception, exact, pc * exact, old_size=8)]
    sms = dump.add(f"smtbl.{at}", SMS, rows, owner)
    if options.exited:
        return dump.to_bytes()
    # The first multiprocessor runs a block that is sound. In the other's, the second warp has faulted.
    for sm, block in enumerate([(3, 0, 0), (17, 2, 0)]):
        place = f"{at}.sm{sm}"
        blocks = dump.add(f"ctatbl.{place}", BLOCKS, [row("<Q12I", 9, *block, old_size=40)], (sms, sm))
        faults = [0, options.exception * sm]
        rows = [
            row("<Q16IQ", pc if fault and exact else 0, warp, 3, 3, 0, int(bool(fault and exact)), 0, 16, old_size=40)
            for warp, fault in enumerate(faults)
        ]
        warps = dump.add(f"wptbl.{place}.cta0", WARPS, rows, (blocks, 0))
        for warp, fault in enumerate(faults):
            here, depth = (pc, len(callers)) if fault else (entry, 0)
            rows = [
                row("<2Q10I", here, here - entry & 0xFFFF, lane, 32 * warp + lane, 0, 0, fault, depth, old_size=48)
                for lane in range(2)
            ]
            threads = dump.add(f"lntbl.{place}.cta0.wp{warp}", THREADS, rows, (warps, warp))
            for lane in range(2):
                name = f"{place}.cta0.wp{warp}.ln{lane}"
                dump.add(f"regs.{name}", REGISTERS, [bytes(4)] * 32, (threads, lane))
                dump.add(f"pred.{name}", PREDICATES, [bytes(4)] * 8, (threads, lane))
                if depth:
                    calls = [row("<2Q2I", address - entry, address, level) for level, address in enumerate(callers)]
                    dump.add(f"bt.{name}", BACKTRACE, calls, (threads, lane))
    return dump.to_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cubin", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--kernel", default="bad_store")
    parser.add_argument("--line", help="the comment on the line that faulted")
    parser.add_argument("--caller", help="the comment on the line that called that one")
    for name, default in (("exception", 14), ("device", 0), ("arch", 90), ("thread", 0), ("time", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--inexact", action="store_true", help="the warp does not know which instruction faulted")
    parser.add_argument("--exited", action="store_true", help="only the multiprocessor remembers the fault")
    parser.add_argument("--old-driver", action="store_true", help="with the rows of driver 535")
    options = parser.parse_args()
    options.out.write_bytes(make(options))


main()
