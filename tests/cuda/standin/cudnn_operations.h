#pragma once

// cuDNN's operations, computed from their definitions.

#include <cudnn.h>

#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <vector>

namespace standin {

/// What was set in a descriptor.
struct Record {
  template <class T>
  std::vector<T> list(cudnnBackendAttributeName_t attribute) const {
    const std::vector<char>& bytes = values.at(attribute);
    std::vector<T> items(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(items.data()), bytes.data(), bytes.size());
    return items;
  }
  template <class T>
  T get(cudnnBackendAttributeName_t attribute) const {
    return list<T>(attribute).at(0);
  }
  bool is_set(cudnnBackendAttributeName_t flag) const { return values.contains(flag) && get<char>(flag) != 0; }
  const Record& part(cudnnBackendAttributeName_t attribute) const { return *parts.at(attribute); }

  cudnnBackendDescriptorType_t type;
  std::map<int, std::vector<char>> values;
  std::map<int, std::shared_ptr<Record>> parts;
  bool is_final = false;
};

/// Returns the work of an operation on the tensors of a variant pack. Throws if one is missing or is not as described.
std::function<void()> bind_operation(const Record& operation, const Record& pack, bool rounds_to_tf32);

}  // namespace standin
