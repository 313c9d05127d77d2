#include "rush/cpu/lapack.h"

#include <dlfcn.h>

#include <string>

namespace rush::cpu {
namespace {

#ifdef RUSH_BUNDLED_LAPACK
constexpr std::string_view kSymbolPrefix = "scipy_";

/// By path, since SciPy and NumPy may have loaded copies of their own with the same symbols.
std::string library_name() {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&library_name), &self);
  const std::string path = self.dli_fname;
  return path.substr(0, path.rfind('/') + 1) + "libscipy_openblas.so";
}
#else
constexpr std::string_view kSymbolPrefix;

std::string library_name() { return "liblapacke.so.3"; }
#endif

void* symbol_in(void* library, std::string_view name) {
  void* address = dlsym(library, std::string(kSymbolPrefix).append(name).c_str());
  check(address != nullptr, "the LAPACK library has no {}", name);
  return address;
}

void* load_library() {
  void* library = dlopen(library_name().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("linear algebra needs LAPACK, which could not be loaded: {}", std::string(dlerror()));
  // A NaN is data, not a bad argument.
  reinterpret_cast<void (*)(int)>(symbol_in(library, "LAPACKE_set_nancheck"))(0);
#ifdef RUSH_BUNDLED_LAPACK
  reinterpret_cast<void (*)(int)>(symbol_in(library, "openblas_set_num_threads"))(1);
#endif
  return library;
}

void* find(std::string_view prefix, DType dtype, std::string_view name) {
  static void* const library = load_library();
  const char letter = "sdcz"[(is_complex(dtype) ? 2 : 0) + (real_dtype(dtype) == DType::Float64 ? 1 : 0)];
  return symbol_in(library, (std::string(prefix) + letter).append(name));
}

}  // namespace

LapackRoutine::LapackRoutine(DType dtype, std::string_view name, std::string_view complex_name)
    : name_(is_complex(dtype) && !complex_name.empty() ? complex_name : name),
      address_(find("LAPACKE_", dtype, name_)) {}

void LapackRoutine::fail_for_info(int info) const {
  constexpr int kNoWorkspace = -1010;
  check<ErrorKind::OutOfMemory>(info != kNoWorkspace, "not enough memory for the workspace of LAPACK's {}", name_);
  fail("LAPACK's {} refused its argument {}", name_, -info);
}

TriangularSolver::TriangularSolver(DType dtype, bool left, bool upper, bool transposes, bool unitriangular)
    : address_(find("", dtype, "trsm_")),
      dtype_(dtype),
      options_{left ? 'L' : 'R', upper ? 'U' : 'L', transposes ? 'T' : 'N', unitriangular ? 'U' : 'N'} {}

void TriangularSolver::operator()(int64_t rows, int64_t columns, const void* a, int64_t a_stride, void* b,
                                  int64_t b_stride) const {
  // Fortran takes everything by address, and then the length of each string.
  using In = const void*;
  using Function = void (*)(In, In, In, In, In, In, In, In, In, void*, In, size_t, size_t, size_t, size_t);
  static constexpr float kSingleOne[] = {1, 0};
  static constexpr double kDoubleOne[] = {1, 0};
  const In one = real_dtype(dtype_) == DType::Float64 ? static_cast<In>(kDoubleOne) : kSingleOne;
  const int sizes[] = {LapackRoutine::narrowed(rows), LapackRoutine::narrowed(columns),
                       LapackRoutine::narrowed(a_stride), LapackRoutine::narrowed(b_stride)};
  reinterpret_cast<Function>(address_)(&options_[0], &options_[1], &options_[2], &options_[3], &sizes[0], &sizes[1],
                                       one, a, &sizes[2], b, &sizes[3], 1, 1, 1, 1);
}

}  // namespace rush::cpu
