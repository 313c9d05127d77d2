// The extension rushlight._cuda, which rushlight.cuda loads when it is first asked about a GPU.
#include <nanobind/stl/string.h>

#include "bindings/python.h"
#include "rush/core/gpu_settings.h"
#include "rush/cuda/compiler.h"
#include "rush/cuda/cudnn.h"
#include "rush/cuda/graph.h"
#include "rush/dispatch/gpu.h"
#include "rush/ops/recorder.h"

namespace rush::python {
namespace {

using namespace cuda;

Stream as_stream(uintptr_t handle) { return reinterpret_cast<Stream>(handle); }
uintptr_t handle_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

/// Inside a compiled function, work may be waiting that the program takes to be on its stream already.
struct Flush {
  Flush() {
    if (thread_state.recorder != nullptr) thread_state.recorder->flush();
  }
};
constexpr nb::call_guard<Flush> kFlushed;

void bind_devices(nb::module_& module) {
  module.def("device_count", device_count);
  module.def("checked_device", checked_device);
  module.def("is_initialized", is_initialized);
  module.def("set_device", set_device);
  module.def("can_access_peer", can_access_peer);
  module.def("synchronize_device", synchronize_device, kFlushed);
  module.def("properties", [](int device) {
    const DeviceProperties& found = properties(device);
    return nb::make_tuple(found.name, found.major, found.minor, found.total_bytes, found.multiprocessors,
                          found.threads_per_multiprocessor, found.shared_bytes_per_block, found.l2_bytes);
  });
  module.def(
      "default_generator", [](int8_t device) { return &default_generator({DeviceType::CUDA, device}); },
      nb::rv_policy::reference);
  module.def("check_compiles",
             [](const std::string& source, const nb::list& names, int architecture, bool is_optimized) {
               std::vector<std::string> spelled;
               for (const nb::handle name : names) spelled.push_back(nb::cast<std::string>(name));
               check(!spelled.empty(), "no kernel was named");
               const LongComputation compiling;
               return check_compiles(source, spelled, architecture, is_optimized);
             });
}

void bind_settings(nb::module_& module) {
  nb::class_<GpuSettings>(module, "Settings")
      .def_rw("matmul_allows_tf32", &GpuSettings::matmul_allows_tf32)
      .def_rw("matmul_allows_float16_reduction", &GpuSettings::matmul_allows_float16_reduction)
      .def_rw("matmul_allows_bfloat16_reduction", &GpuSettings::matmul_allows_bfloat16_reduction)
      .def_rw("cudnn_is_enabled", &GpuSettings::cudnn_is_enabled)
      .def_rw("cudnn_allows_tf32", &GpuSettings::cudnn_allows_tf32)
      .def_rw("cudnn_benchmarks", &GpuSettings::cudnn_benchmarks)
      .def_rw("cudnn_is_deterministic", &GpuSettings::cudnn_is_deterministic)
      .def_rw("attention_uses_cudnn", &GpuSettings::attention_uses_cudnn)
      .def_rw("is_deterministic", &GpuSettings::is_deterministic);
  module.attr("settings") = nb::cast(gpu_settings, nb::rv_policy::reference);
  module.def("cudnn_version", [] { return cudnn::version() > 0 ? nb::cast(cudnn::version()) : nb::none(); });
}

void bind_streams(nb::module_& module) {
  module.def("take_stream", [](int device, int priority) { return handle_of(take_stream(device, priority)); });
  module.def("current_stream", [](int device) { return handle_of(current_stream(device)); });
  module.def("set_stream", [](int device, uintptr_t stream) { set_stream(device, as_stream(stream)); }, kFlushed);
  module.def(
      "synchronize_stream", [](int device, uintptr_t stream) { synchronize_stream(device, as_stream(stream)); },
      kFlushed);
  module.def(
      "is_finished", [](int device, uintptr_t stream) { return is_finished(device, as_stream(stream)); }, kFlushed);
  module.def("is_capturing", is_capturing);
  nb::class_<Event>(module, "Event")
      .def(nb::init<int, bool, bool>())
      .def_prop_ro("device", &Event::device)
      .def_prop_ro("handle", [](const Event& self) { return handle_of(self.handle()); })
      .def(
          "record", [](const Event& self, uintptr_t stream) { self.record(as_stream(stream)); }, kFlushed)
      .def(
          "block", [](const Event& self, int device, uintptr_t stream) { self.block(device, as_stream(stream)); },
          kFlushed)
      .def("has_happened", &Event::has_happened)
      .def("synchronize", &Event::synchronize)
      .def("milliseconds_until", &Event::milliseconds_until);
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def_prop_ro("pool", &Graph::pool)
      .def("add_generator", &Graph::add_generator, nb::keep_alive<1, 2>())
      .def("begin_capture", &Graph::begin_capture, kFlushed)
      .def("end_capture", &Graph::end_capture, kFlushed)
      .def("replay", &Graph::replay, kFlushed)
      .def("reset", &Graph::reset);
}

void bind_memory(nb::module_& module) {
  module.def("new_pool", new_pool);
  module.def("empty_cache", empty_cache);
  module.def("set_memory_limit", set_memory_limit);
  module.def("reset_peak_statistics", reset_peak_statistics);
  module.def("reset_accumulated_statistics", reset_accumulated_statistics);
  module.def(
      "record_stream",
      [](int device, nb::handle tensor, uintptr_t stream) {
        record_stream(device, reinterpret_cast<void*>(tensor_of(tensor.ptr()).storage()->address()), as_stream(stream));
      },
      kFlushed);
  module.def("is_pinned", [](nb::handle tensor) {
    return is_pinned(reinterpret_cast<void*>(tensor_of(tensor.ptr()).storage()->address()));
  });
  module.def("pin", [](nb::handle tensor) { gpu().pin(*tensor_of(tensor.ptr()).storage(), false); });
  module.def("driver_memory", [](int device) {
    const DriverMemory memory = driver_memory(device);
    return nb::make_tuple(memory.free, memory.total);
  });
  module.def("memory_statistics", [](int device) {
    const MemoryStatistics statistics = memory_statistics(device);
    nb::list numbers;
    for (const auto& quantity : statistics.of) {
      for (const Statistic& row : quantity) {
        for (const int64_t number : {row.current, row.peak, row.allocated, row.freed}) numbers.append(number);
      }
    }
    return nb::make_tuple(numbers, statistics.retries, statistics.failures);
  });
}

}  // namespace
}  // namespace rush::python

NB_MODULE(_cuda, module) {  // NOLINT(bugprone-reserved-identifier)
  rush::python::bind_devices(module);
  rush::python::bind_settings(module);
  rush::python::bind_streams(module);
  rush::python::bind_memory(module);
}
