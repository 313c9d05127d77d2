#pragma once

namespace rush::cuda {

/// One of NVIDIA's shared libraries, which stays loaded. It is looked for in the folders of RUSHLIGHT_CUDA_LIBRARIES,
/// then in NVIDIA's Python packages, then wherever the system's loader looks, and last in the toolkit.
class Library {
 public:
  /// Takes a name such as "libcudnn.so.9". Throws, saying how to install the library, if it cannot be loaded.
  explicit Library(const char* name);

  /// Sets a function pointer. Throws if the library has no such function.
  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(find(name));
  }

 private:
  void* find(const char* symbol) const;

  const char* name_;
  void* handle_;
};

}  // namespace rush::cuda
