// Autocast's switches, and the profiler's layer.
#include <chrono>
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
    int64_t start;
    int64_t end;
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

constinit thread_local Recording* recording = nullptr;

void profiler_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  if (recording == nullptr) return redispatch(op, remaining, arguments, results);
  Recording::Event event{&op};
  for (int64_t i = 0; recording->keeps_shapes && i < op.arguments.size(); ++i) {
    event.shapes.emplace_back(arguments[i].is_tensor() ? arguments[i].tensor().sizes() : IntSpan());
  }
  const SuppressLayers parts(recording->keeps_events ? 0 : keys::kProfiler);
  event.start = now();
  redispatch(op, remaining, arguments, results);
  event.end = now();
  if (recording == nullptr) return;  // A hook has stopped it.
  if (recording->keeps_events) return recording->events.push_back(std::move(event));
  Recording::Total& total = recording->totals[&op];
  ++total.calls;
  total.time += event.end - event.start;
}

const RegisterLayer registration(keys::kProfiler, profiler_layer);

void start_profiler(bool keeps_events, bool keeps_shapes) {
  check(recording == nullptr, "Profiler is already enabled on this thread");
  recording = new Recording{keeps_events, keeps_shapes};
  thread_state.forced |= keys::kProfiler;
}

/// A (name, start, end, shapes) for each event, or a (name, calls, time) for each total.
nb::list stop_profiler() {
  check(recording != nullptr, "the profiler is not running on this thread");
  const Recording finished = std::move(*recording);
  delete std::exchange(recording, nullptr);
  thread_state.forced &= ~keys::kProfiler;
  nb::list rows;
  for (const auto& [op, start, end, shapes] : finished.events) {
    nb::list sizes;
    for (const Dims& shape : shapes) sizes.append(nb::steal(wrap_tuple(IntSpan(shape))));
    rows.append(nb::make_tuple(op->name, start, end, sizes));
  }
  for (const auto& [op, total] : finished.totals) rows.append(nb::make_tuple(op->name, total.calls, total.time));
  return rows;
}

void bind(nb::module_& module) {
  module.def("_is_autocast_enabled", is_autocast_enabled);
  module.def("_set_autocast_enabled", set_autocast_enabled);
  module.def("_autocast_dtype", autocast_dtype);
  module.def("_set_autocast_dtype", set_autocast_dtype);
  module.def("_profiler_clock", now);
  module.def("_start_profiler", start_profiler);
  module.def("_stop_profiler", stop_profiler);
}

const Binding binding(bind);

}  // namespace
}  // namespace rush::python
