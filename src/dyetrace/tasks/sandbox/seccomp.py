"""Builds the seccomp filter that blocks risky system calls inside bubblewrap.

Namespaces and resource limits leave three gaps. The limit on processes does not bind root. Some
kernel objects hold memory outside the address space. Some kinds of socket ignore namespaces.
"""

import errno
import struct

# For each machine: its column in the table below, and the kernel's tag for its calling convention.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_REFUSED = {
    "clone": (56, 220),
    "clone3": (435, 435),
    "fork": (57, None),
    "vfork": (58, None),
    "unshare": (272, 97),
    "socket": (41, 198),
    "io_uring_setup": (425, 425),
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "mq_open": (240, 180),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_CALL_OFFSET, _CONVENTION_OFFSET = 0, 4
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_FIRST_X32_CALL = 0x40000000


def program(machine: str) -> bytes:
    """Classic BPF. A step is: operation, steps to skip if true, steps to skip if false, operand."""
    column, convention = MACHINES[machine]
    refuse = (_RETURN, 0, 0, _REFUSE)
    # Other conventions number the same calls differently, so they are refused whole.
    steps = [(_LOAD, 0, 0, _CONVENTION_OFFSET), (_IF_EQUAL, 1, 0, convention), refuse]
    steps += [(_LOAD, 0, 0, _CALL_OFFSET), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), refuse]
    for numbers in _REFUSED.values():
        if (number := numbers[column]) is not None:
            steps += [(_IF_EQUAL, 0, 1, number), refuse]
    steps.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *step) for step in steps)
