// The name of a range that NVTX's payload extension starts: one of the payload's fields.
#pragma once

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtPayload.h>

#include <string_view>

namespace mpiprof::nvtx {

// Gives the schema's id, or 0.
uint64_t register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t* schema);

// The field that is marked as the message. Failing that, the name of the first schema.
std::string_view name_in(nvtxDomainHandle_t domain, const nvtxPayloadData_t* payloads,
                         size_t count);

}  // namespace mpiprof::nvtx
