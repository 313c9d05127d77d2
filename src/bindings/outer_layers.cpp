// Autocast's switches, and the profiler's layer.
#include <chrono>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "bindings/python.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"
#include "rush/ops/autocast.h"

namespace rush::python {
namespace {

/// Nanoseconds.
int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

struct Recording {
  struct Event {
    const Operator* op;
    uint64_t thread;
    int64_t start;
    int64_t end;
    int64_t result_elements;
    int64_t new_bytes;
    std::vector<Dims> shapes;  // One for each argument; empty if that is not a tensor.
  };
  struct Total {
    int64_t calls = 0;
    int64_t time = 0;
  };

  /// A whole program makes too many calls to keep, so its profile has only the totals of the outermost ones.
  bool keeps_events = true;
  bool keeps_shapes = false;
  std::vector<Event> events;
  std::unordered_map<const Operator*, Total> totals;
};

constinit thread_local Recording* of_this_thread = nullptr;
constinit Recording* of_all_threads = nullptr;
constinit std::mutex recordings_mutex;  // A call may come without the GIL.

/// A thread's own profile takes its calls from one of all threads.
Recording* current_recording() { return of_this_thread != nullptr ? of_this_thread : of_all_threads; }

/// The memory of the results that no argument had already.
int64_t new_bytes(const Operator& op, const Value* arguments, const Results& results) {
  int64_t total = 0;
  for (const Tensor& result : results.tensors) {
    bool is_new = result.defined();
    for_each_tensor(op.tensor_arguments, arguments,
                    [&](const Tensor& argument) { is_new = is_new && argument.storage() != result.storage(); });
    total += is_new && result.device().is_cpu() ? result.storage()->nbytes() : 0;
  }
  return total;
}

void profiler_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  std::unique_lock lock(recordings_mutex);
  Recording* recording = current_recording();
  const bool keeps_events = recording != nullptr && recording->keeps_events;
  const bool keeps_shapes = recording != nullptr && recording->keeps_shapes;
  lock.unlock();

  static thread_local const uint64_t thread = PyThread_get_thread_native_id();
  Recording::Event event{&op, thread};
  for (int64_t i = 0; keeps_shapes && i < op.arguments.size(); ++i) {
    event.shapes.emplace_back(arguments[i].is_tensor() ? arguments[i].tensor().sizes() : IntSpan());
  }
  const SuppressLayers parts(keeps_events ? 0 : keys::kProfiler);
  event.start = now();
  redispatch(op, remaining, arguments, results);
  event.end = now();

  lock.lock();
  if (recording == nullptr || current_recording() != recording) return;  // It was stopped meanwhile.
  if (keeps_events) {
    event.new_bytes = new_bytes(op, arguments, results);
    if (!results.tensors.empty() && results.tensors[0].defined()) event.result_elements = results.tensors[0].numel();
    return recording->events.push_back(std::move(event));
  }
  Recording::Total& total = recording->totals[&op];
  ++total.calls;
  total.time += event.end - event.start;
}

const RegisterLayer registration(keys::kProfiler, profiler_layer);

/// Puts `recording`, which may be null, in the place of the one that is running.
std::unique_ptr<Recording> exchange_recording(Recording* recording, bool all_threads) {
  const std::scoped_lock lock(recordings_mutex);
  const auto switched = [&](KeySet keys) { return recording ? keys | keys::kProfiler : keys & ~keys::kProfiler; };
  if (all_threads) {
    globally_forced_keys = switched(globally_forced_keys);
  } else {
    thread_state.forced = switched(thread_state.forced);
  }
  return std::unique_ptr<Recording>(std::exchange(all_threads ? of_all_threads : of_this_thread, recording));
}

void start_profiler(bool keeps_events, bool keeps_shapes, bool all_threads) {
  check((all_threads ? of_all_threads : of_this_thread) == nullptr, "Profiler is already enabled on this thread");
  exchange_recording(new Recording{keeps_events, keeps_shapes}, all_threads);
}

/// A tuple of the fields of each event, or a (name, calls, time) for each total.
nb::list stop_profiler(bool all_threads) {
  const std::unique_ptr<Recording> finished = exchange_recording(nullptr, all_threads);
  check(finished != nullptr, "the profiler is not running on this thread");
  nb::list rows;
  for (const auto& [op, thread, start, end, elements, bytes, shapes] : finished->events) {
    nb::list sizes;
    for (const Dims& shape : shapes) sizes.append(nb::steal(wrap_tuple(IntSpan(shape))));
    rows.append(nb::make_tuple(op->name, thread, start, end, elements, bytes, sizes));
  }
  for (const auto& [op, total] : finished->totals) rows.append(nb::make_tuple(op->name, total.calls, total.time));
  return rows;
}

void bind(nb::module_& module) {
  module.def("_is_autocast_enabled", is_autocast_enabled, nb::arg("on_gpus") = false);
  module.def("_set_autocast_enabled", set_autocast_enabled);
  module.def("_autocast_dtype", autocast_dtype, nb::arg("on_gpus") = false);
  module.def("_set_autocast_dtype", set_autocast_dtype);
  module.def("_is_autocast_cache_enabled", is_autocast_cache_enabled);
  module.def("_set_autocast_cache_enabled", set_autocast_cache_enabled);
  module.def("_clear_autocast_cache", clear_autocast_cache);
  module.def("_profiler_clock", now);
  module.def("_start_profiler", start_profiler);
  module.def("_stop_profiler", stop_profiler);
}

const Binding binding(bind);

}  // namespace
}  // namespace rush::python
