"""A mock board for real ttnn, in a folder of ours. docs/reference/plan.md says how it works.

ttnn opens a mock when a variable names a description of one. It then checks arguments, chooses
programs and allocates buffers as on a card, if only its kernels compile. So it is shown a folder
of links to itself, in which the compiler is a stand-in that writes empty kernels.
"""

import json
import os
import re
import struct
from contextlib import suppress
from pathlib import Path

import yaml

from tenspeed.errors import TenspeedError
from tenspeed.hardware import BOARDS, board_named
from tenspeed.measure.boards import CLUSTERS

_CORES = "tt_metal/core_descriptors/wormhole_b0_80_arch.yaml"
_OPENED = "", "runtime/", "tt_metal/", "tt_metal/core_descriptors/"  # folders that have our files
# These would choose real cards, a simulator or a remote compiler, or need kernels that run.
_NOT_FOR_A_MOCK = re.compile(
    r"TT_(?:METAL_)?(?:VISIBLE_DEVICES|SIMULATOR|EMULE|JIT_SERVER|CCACHE|DEVICE_PROFILER|PROFILER"
    r"|WATCHER|DPRINT|SLOW_DISPATCH|MESH_)|TTNN_OP_PROFILER"
)


def mock_board(name: str) -> str:
    """Our own name for it, such as t3000 for t3k."""
    try:
        if (own := board_named(name, BOARDS).name) in CLUSTERS:
            return own
    except TenspeedError:
        pass
    names = ", ".join(CLUSTERS).replace("t3000", "t3k")
    raise TenspeedError(f"No mock board is called {name!r}. Use {names}.")


def runtime_root(package: Path) -> Path | None:
    """Where ttnn has its kernels: in the package of a wheel, or above that of a source build."""
    named = (os.environ.get(name) for name in ("TT_METAL_RUNTIME_ROOT", "TT_METAL_HOME"))
    places = [package, *package.parents, *(Path(name) for name in named if name)]
    return next((place for place in places if (place / "tt_metal/sfpi-version").is_file()), None)


def set_up(board: str, root: Path, folder: Path) -> dict[str, str]:
    """Lay the mock out in `folder`, and give the whole environment for a process that uses it."""
    links = folder / "root"
    compiler = links / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++"
    compiler.parent.mkdir(parents=True)
    compiler.write_text(_compiler(root))
    compiler.chmod(0o700)
    if board in ("n300", "t3000") and (root / _CORES).is_file():
        (links / _CORES).parent.mkdir(parents=True)
        (links / _CORES).write_text(_with_whole_grid((root / _CORES).read_text()))
    for entry in (one for inner in _OPENED for one in root.glob(f"{inner}*")):
        link = links / entry.relative_to(root)
        if not (link.exists() or link.is_symlink()) and entry.name != "generated":
            link.symlink_to(entry)
    description = folder / "board.yaml"
    description.write_text(yaml.safe_dump(CLUSTERS[board]))
    kept = {name: value for name, value in os.environ.items() if not _NOT_FOR_A_MOCK.match(name)}
    ours = {
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(description),
        "TT_METAL_RUNTIME_ROOT": str(links),
        "TT_METAL_CACHE": str(folder / "cache"),  # never the user's: it fills with empty kernels
        "TT_METAL_LOGS_PATH": str(folder),
        "TT_METAL_PROFILER_DIR": str(folder / "profiler"),  # which importing tracy makes
        "TT_METAL_SHM_TRACKING_DISABLED": "1",  # it would share a file with a real card's users
        "TT_METAL_INSPECTOR": "0",  # it listens on a port
        "OMPI_MCA_btl": "self",  # or opening a device listens on every interface
    }
    held = "|".join([_NOT_FOR_A_MOCK.pattern, *(f"{name}$" for name in ours)])
    (folder / "held.json").write_text(json.dumps(held))  # which the workload cannot set
    return kept | ours


def clear_up(folder: Path) -> None:
    """After a crash or a timeout, the OpenMP that torch loads leaves a file in shared memory."""
    with suppress(OSError, ValueError):
        pid = int((folder / "pid").read_text())
        Path(f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}").unlink()


def _with_whole_grid(text: str) -> str:
    """An n300 dispatches from its Ethernet cores by default, which leaves it 8x8 for compute.

    On a mock, ttnn checks programs against the 8x7 of worker dispatch with one queue all the same,
    so that entry gets 8x8. A workload that does ask for worker dispatch is given two queues,
    and twice the cores that those take turns on, since nothing runs.
    """
    cores = yaml.safe_load(text)
    with suppress(LookupError, TypeError):
        by_queues = cores["nebula_x2"]["row"]
        by_queues[1]["compute_with_storage_grid_range"]["end"] = [7, 7]
        by_queues[2]["dispatch_cores"] = [[*core] for core in by_queues[2]["dispatch_cores"] * 2]
    return yaml.safe_dump(cores)


def _compiler(root: Path) -> str:
    """A shell script of built-ins alone, since ttnn starts it a dozen times for each program."""
    text = (root / "tt_metal/sfpi-version").read_text(errors="replace")
    facts = dict(re.findall(r"(?m)^sfpi_(version|build)=['\"]?([\w.+-]*)", text))
    build = f"[{facts['build']}]" if facts.get("build") else ""
    kernel = "".join(f"\\{byte:o}" for byte in _empty_kernel())
    version = f"riscv-tt-elf-g++ (tenstorrent/sfpi:{facts.get('version')}{build}) 15.1.0"
    return f"""#!/bin/sh
flag= output= dependencies=
for word; do
    case $flag in -o) output=$word ;; -MF) dependencies=$word ;; esac
    [ "$word" = --version ] && echo '{version}'
    flag=$word
done
case $output in *.elf) printf '{kernel}' >"$output" ;; ?*) : >"$output" ;; esac
[ -z "$dependencies" ] || printf '%s:\\n' "$output" >"$dependencies"
"""


def _empty_kernel() -> bytes:
    """The least that ttnn's loader accepts: a 32-bit RISC-V ELF file whose one segment returns at
    once, with relocations and symbols that are present but empty."""
    address, header_size, segment_size, section_size = 0x10000, 52, 32, 40
    code = struct.pack("<I", 0x00008067) * 4  # ret
    symbols = bytes(16)
    names = b"\0.text\0.rela.text\0.symtab\0.strtab\0".ljust(36, b"\0")
    code_at = header_size + segment_size
    symbols_at = code_at + len(code)
    names_at = symbols_at + len(symbols)
    sections_at = names_at + len(names)
    # Type, flags, address, offset, size, link, info, alignment, and the size of an entry.
    sections = {
        b".text": (1, 6, address, code_at, len(code), 0, 0, 4, 0),
        b".rela.text": (4, 0, 0, symbols_at, 0, 3, 1, 4, 12),
        b".symtab": (2, 0, 0, symbols_at, len(symbols), 4, 1, 4, 16),
        b".strtab": (3, 0, 0, names_at, len(names), 0, 0, 4, 0),
    }
    header = b"\x7fELF\x01\x01\x01".ljust(16, b"\0")
    header += struct.pack("<HHIIIII", 2, 243, 1, address, header_size, sections_at, 0)
    header += struct.pack("<6H", header_size, segment_size, 1, section_size, 5, 4)
    segment = struct.pack("<8I", 1, code_at, address, address, len(code), len(code), 5, 4)
    table = bytes(section_size) + b"".join(
        struct.pack("<10I", names.index(b"\0" + name) + 1, *fields)
        for name, fields in sections.items()
    )
    return header + segment + code + symbols + names + table
