#include "nvtx/payloads.h"

#include <climits>
#include <mutex>

#include "ring/flat_map.h"

namespace mpiprof::nvtx {
namespace {

constexpr size_t kMostSchemas = 10'000;

struct Schema {
  const char* name;
  bool has_message, is_pointer;
  size_t offset, most_bytes;
};

Mutex mutex;
FlatMap<Schema> schemas;
uint64_t last_id = NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START;

void find_message(const nvtxPayloadSchemaAttr_t& given, Schema& schema) {
  const bool is_counted = given.fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
  for (size_t index = 0; is_counted ? index < given.numEntries : given.entries[index].type;
       ++index) {
    const nvtxPayloadSchemaEntry_t& entry = given.entries[index];
    // A later field with no offset would need the layout of all before it.
    if (!(entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE) || (index && !entry.offset))
      continue;
    const bool is_text = entry.type == NVTX_PAYLOAD_ENTRY_TYPE_CSTRING ||
                         entry.type == NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8;
    const uint64_t array = entry.flags & (7 << 4);
    const bool is_ended = array == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED;
    const bool is_elsewhere = entry.flags & (NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE |
                                             NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE);
    if (is_elsewhere || array > NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED) continue;
    // Our handle of a registered string points to its text.
    if (!is_text && entry.type != NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE) continue;
    schema.has_message = true;
    schema.is_pointer = !is_text || entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER ||
                        (!is_ended && !entry.arrayOrUnionDetail);
    schema.offset = entry.offset;
    schema.most_bytes = is_text && entry.arrayOrUnionDetail ? entry.arrayOrUnionDetail : SSIZE_MAX;
    return;
  }
}

std::string_view message_in(const nvtxPayloadData_t& payload, const Schema& schema) {
  if (!schema.has_message || !payload.payload || schema.offset >= payload.size) return {};
  const char* text = static_cast<const char*>(payload.payload) + schema.offset;
  const size_t room = payload.size - schema.offset;
  if (!schema.is_pointer) return {text, strnlen(text, std::min(room, schema.most_bytes))};
  if (room < sizeof text) return {};
  std::memcpy(&text, text, sizeof text);
  return {text, text ? strnlen(text, schema.most_bytes) : 0};
}

}  // namespace

uint64_t register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t* given) {
  if (!given) return 0;
  const auto has = [&](uint64_t field) { return given->fieldMask & field; };
  std::lock_guard lock(mutex);
  const uint64_t id = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) ? given->schemaId : ++last_id;
  const Key key{id, uintptr_t(domain)};
  if (schemas.size() >= kMostSchemas || schemas.find(key)) return id;
  if (Schema* schema = schemas.find_or_add(key)) {
    if (has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME) && given->name) schema->name = strdup(given->name);
    if (has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES) && given->entries)
      find_message(*given, *schema);
  }
  return id;
}

std::string_view name_in(nvtxDomainHandle_t domain, const nvtxPayloadData_t* payloads,
                         size_t count) {
  const char* of_schema = nullptr;
  std::lock_guard lock(mutex);
  for (size_t index = 0; payloads && index < count; ++index) {
    const Schema* schema = schemas.find({payloads[index].schemaId, uintptr_t(domain)});
    if (!schema) continue;
    if (const auto message = message_in(payloads[index], *schema); !message.empty()) return message;
    if (!of_schema) of_schema = schema->name;
  }
  return of_schema ? of_schema : "(payload)";
}

}  // namespace mpiprof::nvtx
