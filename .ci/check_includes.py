"""Checks that a folder of src/ includes only those before it, and that system and vendor headers stay in their own."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')
STRANGERS = {"cpu", "gpu"}
VENDOR = re.compile(r"cu(da|blas|te|tlass|b/)|nv|hip/|hsa/|roc|amd|mma\.h|cooperative_groups")
# Any other header with an extension counts as an operating system's.
PORTABLE = re.compile(
    r"\w+$|(stddef|stdint|math|string|immintrin|cpuid|httplib|llguidance|pcre2|utf8proc)\.h$"
    r"|(fmt|nlohmann|CLI|curl|sanitizer)/"
)


def folder_order(root: Path) -> list[str]:
    [folders] = re.findall(r"set\(VARVE_FOLDERS ([^)]+)\)", (root / "CMakeLists.txt").read_text(encoding="utf-8"))
    return str(folders).split()


def fault_of(folder: str, header: str, quoted: bool, order: list[str]) -> str | None:
    other = header.split("/")[0]
    if ".." in header or (quoted and other not in order):
        return "is not named from src/"
    if other in order and "/" in header:
        allowed = order.index(other) <= order.index(folder) and {folder, other} != STRANGERS
        return None if allowed else f"is in a folder that {folder}/ may not use"
    if VENDOR.match(header):
        return None if folder == "gpu" else "is a vendor's header, which only gpu/ may use"
    if PORTABLE.match(header) or folder == "platform":
        return None
    return "is an operating system's header, which only platform/ may use"


def faults(root: Path) -> Iterator[str]:
    order = folder_order(root)
    for path in sorted((root / "src").rglob("*")):
        if path.suffix not in {".h", ".cpp", ".cu", ".cuh"}:
            continue
        name = path.relative_to(root)
        folder = name.parts[1]
        if folder not in order:
            yield f"{name}: its folder is not in VARVE_FOLDERS"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (fault := fault_of(folder, include[2], include[1] == '"', order)):
                yield f"{name}:{number}: {include[2]} {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path.cwd())) or None)
