// The variables by which launchers tell a process who it is. src/mpiprof/rank_agent/identity.py
// reads their values.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace mpiprof {

inline constexpr const char* kRankVariables[] = {"OMPI_COMM_WORLD_RANK",
                                                 "FLUX_TASK_RANK",
                                                 "PALS_RANKID",
                                                 "PMI_RANK",
                                                 "PMI_ID",
                                                 "MV2_COMM_WORLD_RANK",
                                                 "JSM_NAMESPACE_RANK",
                                                 "ALPS_APP_PE",
                                                 "SLURM_PROCID",
                                                 "SLURM_STEP_ID",
                                                 "PMIX_RANK"};

// Gives each that is set, as " NAME=VALUE ".
template <typename Visit>
void for_each_rank_variable(Visit visit) {
  for (const char* name : kRankVariables) {
    const char* value = std::getenv(name);
    char entry[64];
    if (value && std::snprintf(entry, sizeof entry, " %s=%s ", name, value) > 0) visit(entry);
  }
}

}  // namespace mpiprof
