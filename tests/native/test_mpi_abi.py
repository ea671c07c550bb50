"""What the library assumes of MPI, checked against each real mpi.h."""

import re
import runpy

from support.machine import MPICH, PROJECT, TESTS, output_of

NATIVE = PROJECT / "native"


def test_constants_and_layouts(build, mpi):
    source = TESTS / "native" / "abi_check.cpp"
    assert (
        output_of(build.compile(mpi.tool("mpicxx"), "abi_check", source, f"-I{NATIVE}", "-ldl"))
        == ""
    )


def test_each_row_has_the_headers_parameters_and_its_counts_are_exactly_the_wide_ones():
    header = output_of(MPICH.tool("mpicc"), "-E", "-xc", "-", input="#include <mpi.h>")
    declared = {
        name: text.split(",") for name, text in re.findall(r"int MPI_(\w+)\(([^)]*)\)", header)
    }
    generator = runpy.run_path(str(NATIVE / "mpi" / "generate_wrappers.py"))
    functions = list(generator["read_table"]((NATIVE / "mpi" / "functions.table").read_text()))
    assert len(functions) > 200
    for function in functions:
        parameters = [text for text in declared[function.name] if text != "void"]
        assert len(function.parameters) == len(parameters), function.name
        assert function.has_large_count_form == (f"{function.name}_c" in declared), function.name
        wide = [
            bool(re.search("MPI_(Count|Aint)", text))
            for text in declared.get(f"{function.name}_c", [])
        ]
        widened = [
            now and "MPI_Aint" not in text for now, text in zip(wide, parameters, strict=False)
        ]
        counts = [generator["ROLES"][name].is_count for name in function.parameters]
        assert counts == widened or not wide, function.name
