#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace kiln {

/// Looks up a key of type `std::vector<std::int64_t>` without a copy.
struct IntegersView {
  std::span<const std::int64_t> values;

  std::size_t hash() const {
    std::uint64_t mixed = 0;
    for (const std::int64_t value : values) mixed = (mixed + value) * 0x9e3779b97f4a7c15;
    return mixed >> 56;
  }
  bool operator==(const std::vector<std::int64_t>& key) const {
    return std::ranges::equal(values, key);
  }
  explicit operator std::vector<std::int64_t>() const { return {values.begin(), values.end()}; }
};

/// A map that only grows, and makes each value once. Finding a value takes no lock and allocates
/// nothing. While a value is being made, only the threads that want that same value wait.
template <class Key, class Value, std::size_t Buckets>
class OnceMap {
 public:
  OnceMap() = default;
  OnceMap(const OnceMap&) = delete;
  OnceMap& operator=(const OnceMap&) = delete;

  ~OnceMap() {
    for (std::atomic<Node*>& bucket : buckets_) {
      for (Node* node = bucket; node != nullptr;) delete std::exchange(node, node->next);
    }
  }

  /// `key` is anything that compares with a `Key` and converts to one. If `make` throws, the next
  /// call tries again.
  template <class View, class Make>
  Value& get(std::size_t hash, const View& key, Make make) {
    std::atomic<Node*>& bucket = buckets_[hash % Buckets];
    Node* node = find(bucket, key);
    if (node == nullptr) [[unlikely]] {
      const std::scoped_lock lock(inserting_);
      node = find(bucket, key);
      if (node == nullptr) bucket = node = new Node{static_cast<Key>(key), bucket};
    }
    if (!node->ready.load(std::memory_order_acquire)) [[unlikely]] {
      const std::scoped_lock lock(node->making);
      if (!node->value) node->value.emplace(make());
      node->ready = true;
    }
    return *node->value;
  }

 private:
  struct Node {
    Key key;
    Node* next;
    std::atomic<bool> ready = false;
    std::optional<Value> value = std::nullopt;
    std::mutex making = {};
  };

  template <class View>
  static Node* find(const std::atomic<Node*>& bucket, const View& key) {
    Node* node = bucket.load(std::memory_order_acquire);
    while (node != nullptr && !(key == node->key)) node = node->next;
    return node;
  }

  std::array<std::atomic<Node*>, Buckets> buckets_{};
  std::mutex inserting_;
};

}  // namespace kiln
