"""list_layouts.py HEADERS TABLE OUT: writes a program that prints what NVIDIA's headers say of each call in TABLE."""
import re
import sys
from pathlib import Path

headers, table, out = map(Path, sys.argv[1:])
meta = (headers / "generated_cuda_meta.h").read_text()
ids = set(re.findall(r"CUPTI_DRIVER_TRACE_CBID_(\w+)", (headers / "cupti_driver_cbid.h").read_text()))
structs = {name: body for body, name in re.findall(r"typedef struct \w+ \{(.*?)\} (\w+)_params;", meta, re.S)}

lines = ["#include <cupti.h>", "#include <cstddef>", "#include <cstdio>", "int main() {"]
for symbol in re.findall(r'\("(cu\w+)"', table.read_text()):
    if symbol not in ids:
        continue
    lines.append(f'printf("{symbol}|%d", CUPTI_DRIVER_TRACE_CBID_{symbol});')
    for kind, field in re.findall(r"\s*([^;]*?)\s*(\w+);", structs.get(symbol, "")):
        place = f"offsetof({symbol}_params, {field}), sizeof({symbol}_params::{field})"
        lines.append(f'printf("|%zu,%zu,{kind}", {place});')
    lines.append('puts("");')
constants = (
    "offsetof(CUlaunchConfig, hStream), offsetof(CUmemAllocationProp, location), int{CU_MEM_LOCATION_TYPE_DEVICE},"
    "sizeof(CUipcMemHandle), int{CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR}, int{CUDA_ERROR_NOT_READY}"
)
lines += [f'printf("constants|%zu|%zu|%d|%zu|%d|%d\\n", {constants});', "}"]
out.write_text("\n".join(lines) + "\n")
