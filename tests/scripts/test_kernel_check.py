"""The check of compiled kernels, on excerpts in the form that LLVM's tools print."""

import runpy
import unittest
from pathlib import Path

CHECK = runpy.run_path(str(Path(__file__).resolve().parents[2] / ".ci/check_kernels.py"))


def faults(name: str, instruction: str, stack: int = 0) -> list[str]:
    notes = f"""amdhsa.kernels:
  - .args:
      - .offset:         0
    .group_segment_fixed_size: 0
    .name:           varve_{name}
    .private_segment_fixed_size: {stack}
    .wavefront_size: 32
"""
    code = f"0000000000001800 <varve_{name}>:\n\t{instruction} v0, v1, v2\n\ts_endpgm\n"
    return [fault for fault in CHECK["faults"](notes, code) if not fault.startswith("no kernel")]


class KernelCheck(unittest.TestCase):
    def test_sound_kernels(self) -> None:
        self.assertEqual(faults("project", "v_dot4_i32_iu8") + faults("swiglu", "v_mul_f32"), [])

    def test_a_spill(self) -> None:
        self.assertEqual(faults("swiglu", "v_mul_f32", stack=4), ["swiglu has 4 bytes of stack and spills"])

    def test_a_missing_instruction(self) -> None:
        self.assertEqual(faults("matmul_Q4_K", "v_fma_f32"), ["matmul_Q4_K has no v_wmma_f32_16x16x16_f16"])

    def test_a_renamed_kernel(self) -> None:
        self.assertIn("no kernel is called project", CHECK["faults"]("", ""))

    def test_nvidias_shared_memory_and_calls(self) -> None:
        sections = """  [18] .text.varve_project PROGBITS   0000000000000000 001000 038000 00  AX  3  14 128
  [21] .nv.shared.varve_project NOBITS   0000000000000000 079600 000400 00 WAI  0  18 128
     4: 0000000000000040     4 OBJECT  WEAK   DEFAULT                UND .nv.reservedSmem.offset0
"""
        call = "    12: 0000000000000000     0 FUNC    GLOBAL DEFAULT                UND __cuda_syscall_copy\n"
        check = CHECK["nvidia_faults"]
        self.assertEqual(list(check("sm_120", sections)), [])
        self.assertEqual(list(check("sm_86", sections)), ["project has 1024 bytes of static shared memory"])
        self.assertEqual(list(check("sm_120", sections + call)), ["a kernel calls __cuda_syscall_copy"])
        self.assertEqual(list(check("sm_120", "")), ["no kernel was found"])
