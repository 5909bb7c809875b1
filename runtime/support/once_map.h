#pragma once

#include <kiln/error.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/support/process.h"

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
    Node* node = find_node(bucket, key);
    if (node == nullptr) [[unlikely]] {
      const std::scoped_lock lock(inserting_);
      node = find_node(bucket, key);
      if (node == nullptr) bucket = node = new Node{static_cast<Key>(key), bucket};
    }
    if (!node->ready.load(std::memory_order_acquire)) [[unlikely]] {
      if (node->maker == std::this_thread::get_id())
        throw KernelError("",
                          "the body of a kernel or a formula launches that same kernel, or calls "
                          "that same formula on tensors, but recursion is not supported");
      const std::scoped_lock lock(node->making);
      const Making making(*node);
      if (!node->value) node->value.emplace(make());
      node->ready = true;
    }
    return *node->value;
  }

  /// Null unless the value has been made. It never waits.
  template <class View>
  const Value* find(std::size_t hash, const View& key) const {
    const Node* node = find_node(buckets_[hash % Buckets], key);
    return node != nullptr && node->ready.load(std::memory_order_acquire) ? &*node->value : nullptr;
  }

 private:
  struct Node {
    Key key;
    Node* next;
    std::atomic<bool> ready = false;
    std::optional<Value> value = std::nullopt;
    Mutex making = {};
    std::atomic<std::thread::id> maker = std::thread::id();
  };

  struct Making {
    explicit Making(Node& node) : node(node) { node.maker = std::this_thread::get_id(); }
    ~Making() { node.maker = std::thread::id(); }
    Making(const Making&) = delete;
    Making& operator=(const Making&) = delete;
    Node& node;
  };

  template <class View>
  static Node* find_node(const std::atomic<Node*>& bucket, const View& key) {
    Node* node = bucket.load(std::memory_order_acquire);
    while (node != nullptr && !(key == node->key)) node = node->next;
    return node;
  }

  std::array<std::atomic<Node*>, Buckets> buckets_{};
  Mutex inserting_;
};

/// A value that is made on first use. Unlike a static local, it is safe beside a `fork`.
template <class Value>
class Once {
 public:
  template <class Make>
  Value& get(Make make) {
    return map_.get(0, 0, make);
  }

 private:
  OnceMap<int, Value, 1> map_;
};

}  // namespace kiln
