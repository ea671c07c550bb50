/* Ranges that begin or end through NVTX's payload extension. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

static uint64_t schema_of(nvtxDomainHandle_t domain, const char* name, nvtxPayloadSchemaEntry_t entry) {
  nvtxPayloadSchemaAttr_t schema = {.name = name, .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = &entry, .numEntries = 1};
  schema.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
  return nvtxPayloadSchemaRegister(domain, &schema);
}

static void push(nvtxDomainHandle_t domain, const char* name) {
  nvtxEventAttributes_t range = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  nvtxDomainRangePushEx(domain, &range);
}

int main(void) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
  const nvtxPayloadSchemaEntry_t number = {.type = NVTX_PAYLOAD_ENTRY_TYPE_SIZE};
  const nvtxPayloadSchemaEntry_t text = {.flags = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, .type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING};
  const size_t bytes = 4096;
  const char* message = "in the payload";
  const nvtxPayloadData_t sized = {schema_of(domain, "sizes", number), sizeof bytes, &bytes};
  const nvtxPayloadData_t named = {schema_of(domain, "texts", text), sizeof message, &message};
  const nvtxPayloadData_t unknown = {12345, sizeof bytes, &bytes};

  /* As NCCL does from 2.25 on. */
  push(domain, "ncclCommInitRank");
  nvtxRangePopPayload(domain, &sized, 1);

  push(domain, "outer");
  nvtxRangePushPayload(domain, &named, 1);
  nvtxDomainRangePop(domain);
  nvtxRangePushPayload(domain, &sized, 1);
  nvtxRangePopPayload(domain, NULL, 0);
  nvtxRangePushPayload(domain, &unknown, 1);
  nvtxRangePopPayload(domain, &unknown, 1);
  nvtxDomainRangePop(domain);

  message = "started";
  nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, &named, 1), &sized, 1);
}
