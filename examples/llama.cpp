// A Llama decoder on Kiln alone. It reads a Hugging Face checkpoint, captures the work for one
// token as a graph, and replays that for each. The host waits only at the end.
//
//     example_llama FOLDER "PROMPT'S TOKEN IDS" COUNT [FILE FOR THE LOGITS]
#include <kiln/kiln.h>

#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

using namespace kiln;
using nlohmann::json;
using Weights = std::map<std::string, Tensor>;

KILN_ELEMENTWISE(add, Value x, Value y) { return x + y; }
KILN_ELEMENTWISE(increment, Value x) { return x + 1; }
KILN_ELEMENTWISE_N(2, rotation, Value pair, Value step, Scalar theta, Index pairs) {
  const Value angle = step * pow(theta, -cast(pair, f32) / pairs);
  return {cos(angle), sin(angle)};
}
KILN_FORMULA(score, Value query, Value key) {
  return round_to(sum(query * key) * rsqrt(row_length(key)), f32);
}
// The cache has room for every step, so those that are yet to come are masked.
KILN_FORMULA(attention, Value score, Value step) {
  return ops::formulas::softmax(where(position(score) <= step, score, -INFINITY));
}
KILN_FORMULA(mix, Value weight, Value value) {
  return round_to(sum(weight * value), storage_dtype(value));
}
// The tokens that the prompt does not give are -1.
KILN_FORMULA(choose, Value logits, Value given) { return where(given < 0, argmax(logits), given); }

KILN_KERNEL(set_row, Ptr rows, Ptr step, Ptr x, Index width) {
  const Value columns = program_id(0) * 1024 + arange(0, 1024);
  store(rows + load(step) * width + columns, load(x + columns, columns < width), columns < width);
}

// The step is read on the device, so that one graph serves all of them.
void write_row(const Tensor& rows, const Tensor& step, const Tensor& x) {
  set_row[cdiv(x.numel(), 1024)](rows, step, x, x.numel());
}

void expect(bool condition, const std::string& problem) {
  if (!condition) throw std::runtime_error(problem);
}

void read_safetensors(const std::filesystem::path& path, Weights& weights) {
  std::ifstream file(path, std::ios::binary);
  std::uint64_t length = 0;
  file.read(reinterpret_cast<char*>(&length), sizeof length);
  expect(file && length < file_size(path), path.string() + " is no safetensors file");
  std::string text(length, ' ');
  file.read(text.data(), std::ssize(text));
  const json header = json::parse(text);
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const Tensor host =
        Tensor::empty(entry.at("shape").get<std::vector<std::int64_t>>(),
                      DType::parse(entry.at("dtype").get<std::string>()), Device::cpu());
    file.seekg(8 + std::ssize(text) + entry.at("data_offsets").at(0).get<std::int64_t>());
    file.read(static_cast<char*>(host.data()), host.numel() * host.dtype().size());
    expect(file.good(), path.string() + " ends within " + name);
    weights.emplace(name, host.to(default_device()));
  }
}

struct Llama {
  Llama(const std::filesystem::path& folder, std::int64_t steps) {
    std::ifstream file(folder / "config.json");
    expect(file.good(), "there is no config.json in " + folder.string());
    config = json::parse(file);
    for (const char* key : {"rope_parameters", "rope_scaling"}) {
      if (config[key].is_object()) config.update(json(config[key]));
    }
    expect(config["model_type"] == "llama" && config.value("hidden_act", "silu") == "silu" &&
               config.value("rope_type", config.value("type", "default")) == "default",
           "the model must be a Llama with SiLU, whose rotary embedding is not scaled");
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().extension() == ".safetensors") read_safetensors(entry, weights);
    }
    const Tensor& table = weight("model.embed_tokens");
    weights.emplace("lm_head.weight", table);  // If the checkpoint has none, they are tied.
    head_size = weight("model.layers.0.self_attn.q_proj").size(0) /
                config.at("num_attention_heads").get<std::int64_t>();
    kv_heads = weight("model.layers.0.self_attn.k_proj").size(0) / head_size;
    for (int i = 0; i < 2 * config.at("num_hidden_layers").get<int>(); ++i)
      caches.push_back(Tensor::zeros({steps, kv_heads, 1, head_size}, table.dtype()));
  }

  const Tensor& weight(const std::string& layer) const {
    expect(weights.contains(layer + ".weight"), "the checkpoint has no " + layer + ".weight");
    return weights.at(layer + ".weight");
  }
  Tensor project(const std::string& layer, const Tensor& x) const {
    const auto bias = weights.find(layer + ".bias");
    return bias == weights.end() ? ops::linear(x, weight(layer))
                                 : ops::linear(x, weight(layer), add, bias->second);
  }
  Tensor normalise(const std::string& layer, const Tensor& x) const {
    return ops::rms_norm(x, {.weight = weight(layer), .eps = config.value("rms_norm_eps", 1e-6)});
  }

  // The logits of the token after `token`.
  Tensor decode(const Tensor& token, const Tensor& step) const {
    const auto turn = rotation(Tensor::arange(head_size / 2), step,
                               config.value("rope_theta", 10'000.0), head_size / 2);
    const auto rotate = [&](const Tensor& x) {
      return ops::rotary_embedding(x.reshape({kv_heads, -1, head_size}), turn[0], turn[1]);
    };
    Tensor x = ops::embedding(weight("model.embed_tokens"), token);
    for (std::size_t i = 0; i < caches.size() / 2; ++i) {
      const std::string layer = "model.layers." + std::to_string(i) + ".";
      const Tensor &keys = caches[2 * i], &values = caches[2 * i + 1];
      Tensor h = normalise(layer + "input_layernorm", x);
      write_row(keys, step, rotate(project(layer + "self_attn.k_proj", h)));
      write_row(values, step, project(layer + "self_attn.v_proj", h));
      const Tensor scores = score(rotate(project(layer + "self_attn.q_proj", h)), keys);
      h = mix.over(0)(attention.over(0)(scores, step), values).reshape({1, -1});
      x = add(x, project(layer + "self_attn.o_proj", h));
      h = normalise(layer + "post_attention_layernorm", x);
      h = ops::silu_mul(project(layer + "mlp.gate_proj", h), project(layer + "mlp.up_proj", h));
      x = add(x, project(layer + "mlp.down_proj", h));
    }
    return project("lm_head", normalise("model.norm", x));
  }

  json config;
  Weights weights;
  std::int64_t head_size = 0, kv_heads = 0;
  std::vector<Tensor> caches;
};

int main(int count, char** arguments) try {
  expect(count == 4 || count == 5, "the arguments are FOLDER \"IDS\" COUNT [FILE FOR THE LOGITS]");
  std::istringstream prompt(arguments[2]), number(arguments[3]);
  std::vector<std::int64_t> ids(std::istream_iterator<std::int64_t>(prompt), {});
  int more = 0;
  expect(prompt.eof() && !ids.empty(), "the prompt must be token ids with spaces between them");
  expect(number >> more && number.eof() && more > 0, "COUNT must be a positive integer");
  const std::int64_t steps = std::ssize(ids) + more - 1;
  const Llama model(arguments[1], steps);
  const Tensor& head = model.weight("lm_head");
  for (const std::int64_t id : ids)
    expect(id >= 0 && id < head.size(0), "the vocabulary has no token " + std::to_string(id));
  ids.resize(steps + 1, -1);

  const Tensor tokens = Tensor::from(ids).unsqueeze(1), later = tokens.slice(0, 1, steps + 1);
  const Tensor step = Tensor::zeros({1}, i64);
  const Tensor history = Tensor::empty({count == 5 ? steps : 0, head.size(0)}, head.dtype());
  const Graph graph = Graph::capture([&] {
    const Tensor logits = model.decode(ops::embedding(tokens, step).squeeze(0), step);
    if (count == 5) write_row(history, step, logits);
    write_row(later, step, choose(logits, ops::embedding(later, step)));
    increment.into(step)(step);
  });
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t i = 0; i < steps; ++i) graph.replay();
  default_device().synchronize();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cerr << static_cast<double>(steps) / seconds.count() << " tokens a second\n";

  for (const std::int64_t id : tokens.to_vector<std::int64_t>()) std::cout << id << '\n';
  if (count == 5) {
    std::ofstream file(arguments[4]);
    expect(bool(file << json(history.to_vector<float>()) << std::flush), "cannot write the logits");
  }
} catch (const std::exception& error) {
  std::cerr << "example_llama: " << error.what() << '\n';
  return 1;
}
