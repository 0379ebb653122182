"""The sizes of container that Cloud Run offers. Engines follow it."""

import re
from collections.abc import Mapping

from cxwire.sandbox.emulator.errors import invalid

_GIB_BY_CPUS = {1: (0.125, 4), 2: (0.125, 8), 4: (2, 16), 6: (4, 24), 8: (4, 32)}
_GIB = {"Gi": 1, "Mi": 2**-10, "G": 10**9 / 2**30, "M": 10**6 / 2**30}


def check_size(limits: Mapping[str, str]) -> None:
    cpu, memory = re.fullmatch(r"(\d+)(m?)", limits["cpu"]), re.fullmatch(r"(\d+)([GM]i?)", limits["memory"])
    cpus = int(cpu[1]) / (1000 if cpu[2] else 1) if cpu else 0
    if not memory or cpus not in _GIB_BY_CPUS:
        raise invalid(f"Invalid resource limits: cpu {limits['cpu']}, memory {limits['memory']}.")
    least, most = _GIB_BY_CPUS[int(cpus)]
    if not least <= int(memory[1]) * _GIB[memory[2]] <= most:
        raise invalid(f"For {cpus:g} CPU, memory must be between {least:g}Gi and {most}Gi inclusive.")
