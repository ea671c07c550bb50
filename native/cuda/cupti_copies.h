// The copies of libcupti that this process could load.
#pragma once

#include <climits>

namespace mpiprof::cuda {

// Whether the Python packages of the application hold one, which it may load later.
bool application_brings(int major);

// The loader gives the first copy that is loaded to whoever asks for that major version later, and
// a library that was built against a newer one would die of a missing symbol. So this finds the
// newest: in LD_LIBRARY_PATH, the application's packages, and the folders that the launcher found.
bool find_newest_copy(int major, char (&path)[PATH_MAX]);

}  // namespace mpiprof::cuda
