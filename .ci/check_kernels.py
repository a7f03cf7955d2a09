"""Checks compiled kernels.

AMD's do not spill, and the hot ones use the instructions they are written for. NVIDIA's leave all shared memory to
their launches, and call nothing in the driver.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

MATRIX = "v_wmma_f32_16x16x16_f16"
PACKED_DOT = "v_dot4_i32_iu8"
# Each pattern must name some kernel of every architecture.
NEEDED = {
    r"matmul_\w+": MATRIX,
    r"attend_tile_\d+": MATRIX,
    r"attend_codes_\d+": MATRIX,
    r"attend_dense(_codes)?": MATRIX,
    r"attend_patches": MATRIX,
    r"attend_cells": MATRIX,
    r"score_blocks": MATRIX,
    r"delta_prepare": MATRIX,
    r"delta_chunks": MATRIX,
    r"project": PACKED_DOT,
    r"project_many": PACKED_DOT,
    r"expert_product": PACKED_DOT,
    r"hyper_(down|up)_any": PACKED_DOT,
}
# The most that a kernel's metadata may say. Spills go to the stack; the host counts all shared memory.
STACK, SHARED = "private_segment_fixed_size", "group_segment_fixed_size"
LIMITS = {
    STACK: (0, "bytes of stack and spills"),
    SHARED: (0, "bytes of static shared memory"),
    "wavefront_size": (32, "lanes"),
}
EXCEPTIONS = {
    ("matmul_F32", STACK): 192,  # 32 floats in flight do not fit beside the sums; models have few such matrices
    ("matmul_BF16", STACK): 48,  # on RDNA4, and outside the innermost loops
    ("fetch_pages", SHARED): 10240,  # the compiler keeps a structure there, and the launch asks for no more
}


def faults(notes: str, code: str) -> Iterator[str]:
    """Of one architecture, from what llvm-readelf --notes and llvm-objdump -d print."""
    for entry in re.split(r"^  - ", notes, flags=re.MULTILINE):
        fields = dict(re.findall(r"^    \.(\w+): +(\S+)$", entry, flags=re.MULTILINE))
        if name := fields.get("name", "").removeprefix("varve_"):
            for field, (limit, unit) in LIMITS.items():
                if int(fields[field]) > EXCEPTIONS.get((name, field), limit):
                    yield f"{name} has {fields[field]} {unit}"
    parts = re.split(r"^[0-9a-f]+ <varve_(\w+)>:$", code, flags=re.MULTILINE)
    bodies = dict(zip(parts[1::2], parts[2::2], strict=True))
    yield from (f"{name} has no metadata" for name in bodies if f" varve_{name}\n" not in notes)
    for pattern, instruction in NEEDED.items():
        names = [name for name in bodies if re.fullmatch(pattern, name)]
        if not names:
            yield f"no kernel is called {pattern}"
        yield from (f"{name} has no {instruction}" for name in names if instruction not in bodies[name])


def nvidia_faults(architecture: str, tables: str) -> Iterator[str]:
    """From what llvm-readelf --sections --symbols prints."""
    reserved = 1024 if int(architecture.removeprefix("sm_")) >= 90 else 0  # the driver's own, which these files list
    if " .text.varve_" not in tables:
        yield "no kernel was found"
    for name, size in re.findall(r"\.nv\.shared\.varve_(\w+) +NOBITS +\w+ \w+ (\w+)", tables):
        if (static := int(size, 16) - reserved) > 0:
            yield f"{name} has {static} bytes of static shared memory"
    yield from (f"a kernel calls {name}" for name in sorted(set(re.findall(r" FUNC .* UND (\S+)", tables))))


def main(folder: Path) -> str | None:
    architectures = sorted({path.suffixes[0][1:] for path in folder.glob("*.gfx*.o")})
    found = [] if architectures else [f"{folder} has no kernels for AMD"]
    for architecture in architectures:
        objects = sorted(folder.glob(f"*.{architecture}.o"))
        notes = subprocess.check_output(["llvm-readelf", "--notes", *objects], text=True)
        code = subprocess.check_output(["llvm-objdump", "-d", *objects], text=True)
        found += [f"{architecture}: {fault}" for fault in faults(notes, code)]
    for architecture in sorted({path.suffixes[0][1:] for path in folder.glob("*.sm_*.o")}):
        objects = sorted(folder.glob(f"*.{architecture}.o"))
        tables = subprocess.check_output(["llvm-readelf", "--sections", "--symbols", *objects], text=True)
        found += [f"{architecture}: {fault}" for fault in nvidia_faults(architecture, tables)]
    return "\n".join(found) or None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
