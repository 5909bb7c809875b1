#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <optional>
#include <utility>

namespace kiln {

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
