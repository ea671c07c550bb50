"""Turn functions.table into the C++ wrappers: generate_wrappers.py TABLE OUTPUT."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Role:
    """What a wrapper does with a parameter. Each is C++, with `$` for the parameter."""

    value: str = ""  # What the parameter stands for in a row's record.
    first: str = ""  # Runs even in a call that is not recorded.
    before: str = ""
    after: str = ""  # Runs when the call has succeeded, ahead of the row's record.
    narrowed: str = ""  # Its value for the ordinary function, in a large-count call.
    in_fortran: bool = True
    is_text: bool = False  # Fortran passes its length after all the other arguments.


INTEGER = Role(value="integer(binding, $)")
COUNT = Role(value="count_of(binding, $)", narrowed="narrow.count($)")
DATATYPE = Role(value="Datatype{{binding, $}}")
DATATYPES = Role(value="Datatypes{{binding, $}}")
COUNTS = Role(value="Counts{{binding, $}}")
ROOT_COUNTS = replace(COUNTS, narrowed="narrow.at_root($, comm, root)")
SEND_COUNTS = replace(COUNTS, narrowed="narrow.unless_in_place($, comm, sendbuf)")
RECEIVE_COUNTS = replace(COUNTS, narrowed="narrow.for_peers($, comm)")
IN_COUNTS = replace(COUNTS, narrowed="narrow.for_sources($, comm)")
OUT_COUNTS = replace(COUNTS, narrowed="narrow.for_destinations($, comm)")

ROLES = {
    "_": Role(),
    "wide_count": Role(value="count_of({binding.is_fortran, true, false}, $)"),
    "text": Role(is_text=True),
    "partitions": INTEGER,
    "op": Role(value="(handle_of(binding, HandleKind::kOperator, $) == library.no_op.value)"),
    "argc": Role(in_fortran=False),
    "argv": Role(in_fortran=False),
    "abort_code": Role(first="announce_abort(integer(binding, $));"),
    "sendbuf": Role(value="is_in_place(binding, $)"),
    "count": COUNT,
    "sendcount": COUNT,
    "recvcount": COUNT,
    "root_counts": ROOT_COUNTS,
    "root_displs": ROOT_COUNTS,
    "sendcounts": SEND_COUNTS,
    "senddispls": SEND_COUNTS,
    "recvcounts": RECEIVE_COUNTS,
    "recvdispls": RECEIVE_COUNTS,
    "in_counts": IN_COUNTS,
    "in_displs": IN_COUNTS,
    "out_counts": OUT_COUNTS,
    "out_displs": OUT_COUNTS,
    "member_counts": replace(COUNTS, narrowed="narrow.for_members($, comm)"),
    "type": DATATYPE,
    "sendtype": DATATYPE,
    "recvtype": DATATYPE,
    "sendtypes": DATATYPES,
    "recvtypes": DATATYPES,
    "dest": replace(INTEGER, before="call.names_peer(integer(binding, $));"),
    "root": replace(INTEGER, before="call.names_peer(integer(binding, $));"),
    "source": replace(INTEGER, before="call.names_source(integer(binding, $));"),
    "tag": replace(INTEGER, before="call.names_tag(integer(binding, $));"),
    "sendtag": INTEGER,
    "comm": Role(before="call.on(handle_of(binding, HandleKind::kCommunicator, $));"),
    "new_comm": Role(value="handle_at(binding, HandleKind::kCommunicator, $)"),
    "old_comm": Role(before="call.frees(HandleKind::kCommunicator, $);"),
    "window": Role(before="call.on_window_or_file(handle_of(binding, HandleKind::kWindow, $));"),
    "new_window": Role(value="handle_at(binding, HandleKind::kWindow, $)"),
    "old_window": Role(before="call.frees(HandleKind::kWindow, $);"),
    "file": Role(before="call.on_window_or_file(handle_of(binding, HandleKind::kFile, $));"),
    "new_file": Role(value="handle_at(binding, HandleKind::kFile, $)"),
    "old_file": Role(before="call.frees(HandleKind::kFile, $);"),
    "request": Role(before="call.takes(HandleKind::kRequest, $, 1);"),
    "request_count": Role(),
    "requests": Role(
        before="call.takes(HandleKind::kRequest, $, integer(binding, request_count));"
    ),
    "message": Role(before="call.takes(HandleKind::kMessage, $, 1);"),
    "new_request": Role(after="call.gives(Gives::kRequest, $);"),
    "new_persistent": Role(after="call.gives(Gives::kPersistentRequest, $);"),
    "new_message": Role(after="call.gives(Gives::kMessage, $);"),
    "status": Role(before="$ = call.statuses($, 1);"),
    "statuses": Role(before="$ = call.statuses($, integer(binding, request_count));"),
    "flag": Role(before="call.polls($);"),
    "done_count": Role(value="integer_at($)", before="call.polls($);"),
    "index": Role(value="$"),
    "indices": Role(value="$"),
}

# Programs make these by the million, so each gets its own copy of the recording code, in which
# the compiler drops what does not apply. For all, that would take minutes to build.
HOT = re.compile(
    r"I?(send|recv)|Sendrecv|(Wait|Test)(all|any)?|Iprobe|Barrier|Bcast|Allreduce", re.I
)


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[str, ...]
    record: tuple[str, ...]

    @property
    def attributes(self) -> str:
        return "__attribute__((flatten)) " if HOT.fullmatch(self.name) else ""

    @property
    def has_large_count_form(self) -> bool:
        return any(ROLES[parameter].narrowed for parameter in self.parameters)


def read_table(text: str) -> Iterator[Function]:
    for row in re.sub(r"\n +", " ", re.sub(r"#.*", "", text)).splitlines():
        signature, _, record = row.partition(":")
        if not signature.strip():
            continue
        name, *words = signature.split()
        parameters = tuple(word for word in words if not word.startswith("+"))
        if unknown := set(parameters) - set(ROLES):
            sys.exit(f"MPI_{name}: no role is called {', '.join(sorted(unknown))}")
        steps = tuple(step.strip() for step in record.split(";") if step.strip())
        yield Function(name, parameters, steps)
        for prefix in ("I", "R"):
            if f"+{prefix}" in words:
                yield Function(prefix + name.lower(), (*parameters, "new_request"), steps)
        if "+P" in words:
            yield Function(f"{name}_init", (*parameters, "_", "new_persistent"), steps)


def record_step(step: str, parameters: dict[str, Role]) -> str:
    def value(word: re.Match[str]) -> str:
        if word[0] == "shape":
            return "call.shape()"
        role = parameters.get(word[0])
        return role.value.replace("$", word[0]) if role else word[0]

    return "call." + re.sub(r"(?<![.\w])\w+\b(?!\()", value, step) + ";"


def named_roles(function: Function, *, fortran: bool) -> dict[str, Role]:
    return {
        f"unread{place}" if name in ("_", "text") else name: ROLES[name]
        for place, name in enumerate(function.parameters)
        if ROLES[name].in_fortran or not fortran
    }


def recording(
    function: Function, index: int, roles: dict[str, Role], forward: str, *more_after: str
) -> list[str]:
    """Give a wrapper's statements, for which `binding` and `caller` must be defined."""

    def statements(phase: str) -> list[str]:
        found = ((name, getattr(role, phase)) for name, role in roles.items())
        return [code.replace("$", name) for name, code in found if code]

    after = [*statements("after"), *more_after]
    return [
        *statements("first"),
        f'Call call(binding, {index}, "MPI_{function.name}", caller, __builtin_frame_address(0));',
        f"if (!call.recorded()) return {forward};",
        *statements("before"),
        "call.begin();",
        f"const int result = {forward};",
        "if (call.end(result)) {",
        *(f"  {code}" for code in after),
        *(f"  {record_step(step, roles)}" for step in function.record),
        "}",
        "return result;",
    ]


def definition(head: str, parameters: Iterable[str], body: list[str]) -> str:
    signature = ", ".join(name if " " in name else f"Word {name}" for name in parameters)
    lines = "".join(f"  {line}\n" for line in body)
    return f"{head}({signature}) {{\n{lines}}}\n"


def c_wrapper(function: Function, index: int, *, large: bool) -> str:
    roles = named_roles(function, fortran=False)
    symbol = f"MPI_{function.name}" + "_c" * large
    forward = f"next({', '.join(roles)})"
    body = [
        f"constexpr Binding binding{{false, {int(large)}, false}};",
        "const void* caller = __builtin_return_address(0);",
        f'static Next next("{symbol}");',
    ]
    after = []
    if large:
        narrowed = (role.narrowed.replace("$", name) or name for name, role in roles.items())
        forward = f"next.exists() ? {forward} : narrow.call(ordinary, {', '.join(narrowed)})"
        outlives_call = "new_request" in roles or "new_persistent" in roles
        body += [
            f'static Next ordinary("MPI_{function.name}");',
            f"Narrowing narrow({int(outlives_call)});",
        ]
        after.append("call.keeps_alive(narrow.memory());")
    body += recording(function, index, roles, forward, *after)
    return definition(
        f"MPIPROF_EXPORT {function.attributes * (not large)}int {symbol}", roles, body
    )


def fortran_wrappers(function: Function, index: int) -> Iterator[str]:
    """One body, and an entry for each name that a binding may give the function."""
    roles = named_roles(function, fortran=True)
    lengths = [f"{name}_length" for name, role in roles.items() if role.is_text]
    parameters = [*roles, "ierror", *lengths]
    shared = f"fortran_{function.name}"
    body = ["int own_error = kSuccess;", "if (!ierror) ierror = Word(&own_error);"]
    forward = f"(next({', '.join(parameters)}), integer_at(ierror))"
    yield definition(
        f"{function.attributes}__attribute__((noinline)) static int {shared}",
        ["Binding binding", "Next& next", "const void* caller", *parameters],
        body + recording(function, index, roles, forward),
    )
    endings = ["_", "_f08_", "_f08ts_"]
    endings += ["_f08_large_", "_f08ts_large_"] * function.has_large_count_form
    endings += ["_cptr_"] * function.name.startswith("Win_allocate")
    for ending in endings:
        symbol = f"mpi_{function.name.lower()}{ending}"
        binding = f"{{true, {int('large' in ending)}, {int('ts' in ending)}}}"
        arguments = ", ".join([binding, "next", "__builtin_return_address(0)", *parameters])
        entry = [f'static Next next("{symbol}");', f"return {shared}({arguments});"]
        yield definition(f"MPIPROF_EXPORT int {symbol}", parameters, entry)


def generate(table: str) -> str:
    parts = [
        "// Generated from functions.table by generate_wrappers.py.\n"
        '#include "mpi/abort.h"\n#include "mpi/call.h"\n#include "mpi/narrowing.h"\n\n'
        "using namespace mpiprof;\nusing namespace mpiprof::mpi;\n"
    ]
    for index, function in enumerate(read_table(table)):
        parts.append(c_wrapper(function, index, large=False))
        if function.has_large_count_form:
            parts.append(c_wrapper(function, index, large=True))
        parts += fortran_wrappers(function, index)
    return "\n".join(parts)


if __name__ == "__main__":
    table_path, output_path = map(Path, sys.argv[1:])
    output_path.write_text(generate(table_path.read_text(encoding="utf-8")), encoding="utf-8")
