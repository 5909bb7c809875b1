#include "runtime/cache/entry.h"

#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/hash.h"

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view signature = "kiln-entry 1\n";

Json to_json(const std::vector<NamedValue>& values) {
  Json object = Json::object();
  for (const NamedValue& value : values) object[value.name] = value.value;
  return object;
}

std::vector<NamedValue> named_values(const Json& object) {
  std::vector<NamedValue> values;
  for (const auto& item : object.items()) values.push_back({item.key(), item.value()});
  return values;
}

}  // namespace

std::string EntryInfo::key() const {
  return digest(fmt::format("{}\n{}\n{}\n{}\n{} {} {}\n{}", kernel, trace_hash, target,
                            to_string(alignment), num_warps, fuse_multiply_add, line_info,
                            build_id));
}

std::string serialize(const Entry& entry) {
  const EntryInfo& info = entry.info;
  Json json{{"kernel", info.kernel},          {"trace_hash", info.trace_hash},
            {"target", info.target},          {"alignment", to_string(info.alignment)},
            {"num_warps", info.num_warps},    {"fuse_multiply_add", info.fuse_multiply_add},
            {"line_info", info.line_info},    {"build_id", info.build_id},
            {"dtypes", to_json(info.dtypes)}, {"constants", to_json(info.constants)},
            {"symbol", info.symbol},          {"synchronises", info.synchronises},
            {"compile_ms", info.compile_ms},  {"code_bytes", entry.code.size()}};
  const std::string body =
      json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n" + entry.code + entry.cubin;
  return fmt::format("{}{}{}", signature, digest(body), body);
}

Entry parse_entry(std::string_view bytes) {
  if (!bytes.starts_with(signature) || bytes.size() < signature.size() + digest_length)
    fail("it has no header");
  const std::string_view body = bytes.substr(signature.size() + digest_length);
  if (digest(body) != bytes.substr(signature.size(), digest_length)) fail("its checksum is wrong");
  try {
    const std::size_t end = body.find('\n');
    const Json json = Json::parse(body.substr(0, end));
    const std::size_t code_bytes = json.at("code_bytes");
    return {{json.at("kernel"), json.at("trace_hash"), json.at("target"),
             parse_alignment(json.at("alignment").get<std::string>()), json.at("num_warps"),
             json.at("fuse_multiply_add"), json.at("line_info"), json.at("build_id"),
             named_values(json.at("dtypes")), named_values(json.at("constants")), json.at("symbol"),
             json.at("synchronises"), json.at("compile_ms")},
            std::string(body.substr(end + 1, code_bytes)),
            std::string(body.substr(end + 1 + code_bytes))};
  } catch (const std::exception& error) {
    fail("its description is invalid: {}", error.what());
  }
}

}  // namespace kiln
