"""Turn functions.table into the C++ wrappers: generate_wrappers.py TABLE OUTPUT."""

import re
import sys
from collections.abc import Iterator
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


INTEGER = Role(value="integer(binding, $)")
COUNT = Role(value="count_of(binding, $)", narrowed="narrow.count($)")
DATATYPE = Role(value="Datatype{{binding, $}}")
DATATYPES = Role(value="Datatypes{{binding, $}}")
COUNTS = Role(value="Counts{{binding, $}}")
ROOT_COUNTS = replace(COUNTS, narrowed="narrow.at_root($, comm, root)")
SEND_COUNTS = replace(COUNTS, narrowed="narrow.unless_in_place($, comm, sendbuf)")
RECEIVE_COUNTS = replace(COUNTS, narrowed="narrow.for_peers($, comm)")

ROLES = {
    "_": Role(),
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
    "old_comm": Role(before="call.frees_communicator($);"),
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
    "index": Role(value="integer_at($)"),
    "indices": Role(value="$"),
}


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[str, ...]
    record: tuple[str, ...]

    @property
    def has_large_count_form(self) -> bool:
        return any(ROLES[parameter].narrowed for parameter in self.parameters)


def read_table(text: str) -> Iterator[Function]:
    for row in re.sub(r"\n +", " ", re.sub(r"#.*", "", text)).splitlines():
        signature, _, record = row.partition(":")
        if not signature.strip():
            continue
        name, *words = signature.split()
        parameters = tuple(word for word in words if word != "+I")
        if unknown := set(parameters) - set(ROLES):
            sys.exit(f"MPI_{name}: no role is called {', '.join(sorted(unknown))}")
        steps = tuple(step.strip() for step in record.split(";") if step.strip())
        yield Function(name, parameters, steps)
        if "+I" in words:
            yield Function(f"I{name.lower()}", (*parameters, "new_request"), steps)


def record_step(step: str, parameters: dict[str, Role]) -> str:
    def value(word: re.Match[str]) -> str:
        if word[0] == "shape":
            return "call.shape()"
        role = parameters.get(word[0])
        return role.value.replace("$", word[0]) if role else word[0]

    return "call." + re.sub(r"(?<![.\w])\w+\b(?!\()", value, step) + ";"


def wrapper(function: Function, index: int, binding: str) -> str:
    fortran = binding == "kFortran"
    parameters = {
        f"unread{place}" if name == "_" else name: ROLES[name]
        for place, name in enumerate(function.parameters)
        if ROLES[name].in_fortran or not fortran
    }
    if fortran:
        parameters["ierror"] = Role()

    def statements(phase: str) -> list[str]:
        found = ((name, getattr(role, phase)) for name, role in parameters.items())
        return [code.replace("$", name) for name, code in found if code]

    c_name = f"MPI_{function.name}"
    symbol = {"kC": c_name, "kLargeCount": f"{c_name}_c", "kFortran": f"{c_name.lower()}_"}[binding]
    forward = f"next({', '.join(parameters)})"
    declarations = [f'static Next next("{symbol}");']
    after = statements("after")
    if fortran:
        forward = f"({forward}, ierror ? integer_at(ierror) : kSuccess)"
    elif binding == "kLargeCount":
        narrowed = (role.narrowed.replace("$", name) or name for name, role in parameters.items())
        forward = f"next.exists() ? {forward} : narrow.call(ordinary, {', '.join(narrowed)})"
        outlives_call = "true" if "new_request" in parameters else "false"
        declarations += [
            f'static Next ordinary("{c_name}");',
            f"Narrowing narrow({outlives_call});",
        ]
        after.append("call.keeps_alive(narrow.memory());")

    body = [
        f"constexpr Binding binding = Binding::{binding};",
        *declarations,
        *statements("first"),
        f'Call call(binding, {index}, "{c_name}", __builtin_return_address(0));',
        f"if (!call.recorded()) return {forward};",
        *statements("before"),
        "call.begin();",
        f"const int result = {forward};",
        "if (call.end(result)) {",
        *(f"  {code}" for code in after),
        *(f"  {record_step(step, parameters)}" for step in function.record),
        "}",
        "return result;",
    ]
    signature = ", ".join(f"Word {name}" for name in parameters)
    lines = "".join(f"  {line}\n" for line in body)
    return f"MPIPROF_EXPORT int {symbol}({signature}) {{\n{lines}}}\n"


def generate(table: str) -> str:
    parts = [
        "// Generated from functions.table by generate_wrappers.py.\n"
        '#include "mpi/abort.h"\n#include "mpi/call.h"\n#include "mpi/narrowing.h"\n\n'
        "using namespace mpiprof::mpi;\n"
    ]
    for index, function in enumerate(read_table(table)):
        large = ["kLargeCount"] if function.has_large_count_form else []
        parts += [wrapper(function, index, binding) for binding in ["kC", *large, "kFortran"]]
    return "\n".join(parts)


if __name__ == "__main__":
    table_path, output_path = map(Path, sys.argv[1:])
    output_path.write_text(generate(table_path.read_text(encoding="utf-8")), encoding="utf-8")
