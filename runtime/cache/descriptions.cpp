#include "runtime/cache/descriptions.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/support/json_integers.h"

namespace kiln {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorMap::Term, argument, constant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorMap, base_argument, element_bytes, extents, strides, box)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchNeeds, shared_bytes, extra_warps, tensor_maps)

namespace {

NamedValues named_values(const Json& object) {
  NamedValues values;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    // Constants that are numbers or switches are written as JSON's own.
    if (value.is_structured())
      fail("the value of '{}' is an array or an object, but must be a scalar", name);
    values.push_back({name, value.is_string() ? value.get<std::string>() : value.dump()});
  }
  return values;
}

NamedVariant read_variant(const Json& json) {
  return {json.at("kernel"),
          named_values(json.at("dtypes")),
          named_values(json.at("constants")),
          json.at("target"),
          parse_alignment(json.at("alignment").get<std::string>()),
          integer_at<int>(json, "num_warps"),
          json.at("default_warps"),
          json.at("fuse_multiply_add"),
          json.at("line_info")};
}

std::vector<TensorMap::Term> read_terms(const Json& array) {
  std::vector<TensorMap::Term> terms;
  for (const Json& term : array.get_ref<const Json::array_t&>())
    terms.push_back(
        {integer_at<int>(term, "argument"), integer_at<std::int64_t>(term, "constant")});
  return terms;
}

TensorMap read_tensor_map(const Json& json) {
  TensorMap map{integer_at<int>(json, "base_argument"), integer_at<int>(json, "element_bytes"),
                read_terms(json.at("extents")), read_terms(json.at("strides")),
                integers_at<int>(json, "box")};
  if (!map.is_valid()) fail("it has an invalid tensor map");
  return map;
}

LaunchNeeds read_needs(const Json& json) {
  LaunchNeeds needs;
  needs.shared_bytes = integer_at<int>(json, "shared_bytes");
  needs.extra_warps = integer_at<int>(json, "extra_warps");
  // Only this field is optional in the format.
  needs.clusters = json.value("clusters", false);
  for (const Json& map : json.at("tensor_maps").get_ref<const Json::array_t&>())
    needs.tensor_maps.push_back(read_tensor_map(map));
  if (needs.tensor_maps.size() > LaunchNeeds::max_tensor_maps) fail("it has too many tensor maps");
  return needs;
}

}  // namespace

EntryInfo read_info(const Json& json) {
  EntryInfo info{read_variant(json), json.at("trace_hash"),   json.at("build_id"),
                 json.at("symbol"),  json.at("synchronises"), json.at("compile_ms")};
  info.indices = parse_index_form(json.value("indices", "wide"));
  if (json.contains("launch")) info.needs = read_needs(json.at("launch"));
  if (json.contains("registers")) {
    info.resources = {integer_at<int>(json, "registers"), integer_at<int>(json, "shared_bytes"),
                      integer_at<int>(json, "local_bytes")};
  }
  return info;
}

TuningResult read_tuning(const Json& json) {
  TuningResult result{json.at("kernel"),
                      named_values(json.at("dtypes")),
                      named_values(json.at("constants")),
                      named_values(json.at("sizes")),
                      json.at("device"),
                      json.at("target")};
  for (const Json& candidate : json.at("candidates")) {
    result.candidates.push_back({named_values(candidate.at("config")),
                                 candidate.value("microseconds", 0.0),
                                 candidate.value("skipped", "")});
  }
  result.winner = integer_at<std::size_t>(json, "winner");
  if (result.winner >= result.candidates.size()) fail("its winner is not one of its candidates");
  return result;
}

Json to_json(const NamedValues& values) {
  Json object = Json::object();
  for (const auto& [name, value] : values) {
    std::int64_t number = 0;
    const char* end = value.data() + value.size();
    const std::from_chars_result parsed = std::from_chars(value.data(), end, number);
    if (parsed.ec == std::errc{} && parsed.ptr == end) {
      object[name] = number;
    } else if (value == "true" || value == "false") {
      object[name] = value == "true";
    } else {
      object[name] = value;
    }
  }
  return object;
}

Json to_json(const NamedVariant& variant) {
  Json json;
  json["kernel"] = variant.kernel;
  json["dtypes"] = to_json(variant.dtypes);
  json["constants"] = to_json(variant.constants);
  json["target"] = variant.target;
  json["alignment"] = to_string(variant.alignment);
  json["num_warps"] = variant.num_warps;
  json["default_warps"] = variant.default_warps;
  json["fuse_multiply_add"] = variant.fuse_multiply_add;
  json["line_info"] = variant.line_info;
  return json;
}

Json to_json(const EntryInfo& info) {
  Json json = to_json(static_cast<const NamedVariant&>(info));
  if (info.indices != IndexForm::wide) json["indices"] = to_string(info.indices);
  json["trace_hash"] = info.trace_hash;
  json["build_id"] = info.build_id;
  json["symbol"] = info.symbol;
  json["synchronises"] = info.synchronises;
  json["compile_ms"] = info.compile_ms;
  if (info.needs.shared_bytes != 0 || !info.needs.tensor_maps.empty() || info.needs.clusters) {
    nlohmann::json launch = info.needs;
    launch["clusters"] = info.needs.clusters;
    json["launch"] = launch;
  }
  if (info.resources) {
    json["registers"] = info.resources->registers;
    json["shared_bytes"] = info.resources->shared_bytes;
    json["local_bytes"] = info.resources->local_bytes;
  }
  return json;
}

Json to_json(const TuningResult& result) {
  Json json;
  json["kernel"] = result.kernel;
  json["dtypes"] = to_json(result.dtypes);
  json["constants"] = to_json(result.constants);
  json["sizes"] = to_json(result.sizes);
  json["device"] = result.device;
  json["target"] = result.target;
  for (const TuningResult::Candidate& candidate : result.candidates) {
    Json& item = json["candidates"].emplace_back();
    item["config"] = to_json(candidate.config);
    if (candidate.skipped.empty()) {
      item["microseconds"] = candidate.microseconds;
    } else {
      item["skipped"] = candidate.skipped;
    }
  }
  json["winner"] = result.winner;
  return json;
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

NamedVariant parse_variant(std::string_view line) try {
  return read_variant(Json::parse(line));
} catch (const Json::exception& error) {
  fail("it does not describe a variant: {}", error.what());
}

}  // namespace kiln
