#include "rush/cuda/cudnn.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "rush/cuda/arguments.h"
#include "rush/cuda/backend.h"
#include "rush/cuda/driver.h"
#include "rush/cuda/libraries.h"
#include "rush/cuda/plan_cache.h"

namespace rush::cuda::cudnn {
namespace {

constexpr uintptr_t kFullAlignment = 16;  // No engine asks for more.
constexpr int64_t kMostEngines = 64;
constexpr int64_t kTimedEngines = 10;
constexpr int kTimedRuns = 3;

using Duration = std::chrono::steady_clock::duration;

struct Functions {
  Functions() {
    const Library file("libcudnn.so.9");
#define RUSH_BIND(name, ...) file.bind(name, #name);
    RUSH_CUDNN_FUNCTIONS(RUSH_BIND)
#undef RUSH_BIND
  }

#define RUSH_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name;
  RUSH_CUDNN_FUNCTIONS(RUSH_DECLARE)
#undef RUSH_DECLARE
};

const Functions& library() {
  static const Functions loaded;
  return loaded;
}

/// Why cuDNN cannot be loaded, or nothing. A toolkit does not include it.
const std::string& absence() {
  static const auto* const reason = new std::string([]() -> std::string {
    try {
      library();
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  }());
  return *reason;
}

/// The thousands of a status are its category.
bool is_unsupported(int status) { return status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000; }

/// Leaves the operation to our own kernels. If it is the device that has failed, launching those raises.
struct Refusal {
  std::string fault;  // Empty if cuDNN merely does not support the operation.
};

void check_status(int status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (is_unsupported(status)) throw Refusal();
  char detail[512] = {};
  library().cudnnGetLastErrorString(detail, sizeof(detail));
  throw Refusal{format("{} {}", std::string_view(library().cudnnGetErrorString(status)), std::string_view(detail))};
}

/// Returns how many elements the attribute has, up to `capacity`.
int64_t read(const Descriptor& descriptor, int attribute, int type, void* elements, int64_t capacity = 1) {
  int64_t count = 0;
  check_status(library().cudnnBackendGetAttribute(descriptor.raw(), attribute, type, capacity, &count, elements));
  return std::min(count, capacity);
}

/// The engines' configurations, best first. The heuristics fill descriptors that the caller makes.
SmallVector<Descriptor, 1> ranked_configurations(void* graph, int mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set_descriptor(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set_enumerator(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  SmallVector<Descriptor, 1> configurations;
  if (!heuristics.try_finish()) return configurations;
  void* raw[kMostEngines];
  for (void*& place : raw) place = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).raw();
  int64_t count = 0;
  const int status =
      library().cudnnBackendGetAttribute(heuristics.raw(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                         kMostEngines, &count, static_cast<void*>(raw));
  if (!is_unsupported(status)) check_status(status);
  configurations.resize(is_unsupported(status) ? 0 : std::min(count, kMostEngines));
  return configurations;
}

bool is_allowed(const Descriptor& configuration, const EngineRules& rules) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  void* raw = engine.raw();
  read(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<void*>(&raw));
  constexpr int64_t kMostNotes = 32;
  int notes[kMostNotes];
  const int64_t count = read(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes, kMostNotes);
  return std::none_of(notes, notes + count, [&](int note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !rules.allows_tensor_cores) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && rules.is_deterministic);
  });
}

struct Plan {
  SmallVector<Descriptor, 1> parts;
  Descriptor configuration;
  Descriptor execution;  // Null if no engine takes the operation.
  int64_t workspace_bytes = 0;
  std::string fault;  // Of the last engine that failed.
};

/// One call of an operation.
struct Call {
  void execute(const Descriptor& execution, const Workspace& workspace) const {
    SmallVector<int64_t, 12> identifiers;
    SmallVector<const void*, 12> addresses;
    for (const Operand& operand : operands) {
      identifiers.push_back(identifier_of(addresses.size()));
      addresses.push_back(operand.data);
    }
    void* scratch = workspace.data();
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set_integers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, identifiers)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, static_cast<const void*>(addresses.data()),
             addresses.size())
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, static_cast<const void*>(&scratch));
    check_status(library().cudnnBackendExecute(handle, execution.raw(), pack.finish()));
  }

  /// No operation reads what it writes, so it can be repeated. The waits keep the host's lock, or a thread that took
  /// it and then came here would wait for this one for ever.
  Duration time(const Descriptor& execution, const Workspace& workspace) const {
    expect_success(driver.cuStreamSynchronize(current_stream()));
    const auto start = std::chrono::steady_clock::now();
    for (int run = 0; run < kTimedRuns; ++run) execute(execution, workspace);
    expect_success(driver.cuStreamSynchronize(current_stream()));
    return std::chrono::steady_clock::now() - start;
  }

  void* handle;
  Span<Operand> operands;
};

/// If there is no room it leaves `workspace` empty, for an engine that needs less may do, and returns the error.
std::exception_ptr try_allocate(std::optional<Workspace>& workspace, int64_t bytes) {
  try {
    workspace.emplace(bytes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::OutOfMemory) throw;
    return std::current_exception();
  }
  return nullptr;
}

/// Some engines only fail when they are run, so this runs the one that it chooses.
void choose_engine(Plan& plan, void* graph, const Call& call, const EngineRules& rules) {
  int64_t tried = 0;
  Duration best_time{};
  std::exception_ptr shortage;
  for (const int mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& configuration : ranked_configurations(graph, mode)) {
      Descriptor execution(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      int64_t bytes = 0;
      std::optional<Workspace> workspace;
      try {
        if (!is_allowed(configuration, rules)) continue;
        execution.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, static_cast<const void*>(&call.handle))
            .set_descriptor(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration.raw())
            .finish();
        read(execution, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &bytes);
        shortage = try_allocate(workspace, bytes);
        if (!workspace) continue;
        call.execute(execution, *workspace);
      } catch (const Refusal& refusal) {
        if (!refusal.fault.empty()) plan.fault = refusal.fault;
        continue;
      }
      const auto time = rules.is_timed ? call.time(execution, *workspace) : Duration();
      if (tried == 0 || time < best_time) {
        best_time = time;
        plan.configuration = std::move(configuration);
        plan.execution = std::move(execution);
        plan.workspace_bytes = bytes;
      }
      if (++tried == (rules.is_timed ? kTimedEngines : 1)) return;
    }
    if (tried > 0) return;
  }
  // Or else a passing want of memory would be remembered as a refusal.
  if (shortage) std::rethrow_exception(shortage);
}

PlanKey key_of(IntSpan settings, Span<Operand> operands, const EngineRules& rules) {
  PlanKey key{current_device().index, rules.allows_tensor_cores, rules.is_deterministic, rules.is_timed,
              settings.size()};
  key.append(settings);
  for (const Operand& operand : operands) {
    if (operand.is_on_host) continue;
    key.append({static_cast<int64_t>(operand.dtype), alignment_of(operand.data, kFullAlignment), operand.layout.dim()});
    key.append(operand.layout.sizes);
    key.append(operand.layout.strides);
  }
  return key;
}

Descriptor describe_tensor(int64_t index, const Layout& layout, DType dtype, int64_t alignment) {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set_integers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {identifier_of(index)})
      .set_enumerator(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(dtype))
      .set_integers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {alignment})
      .set_integers(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.sizes)
      .set_integers(CUDNN_ATTR_TENSOR_STRIDES, layout.strides);
  return tensor;
}

struct State {
  std::mutex mutex;  // A handle serves one thread and one stream at a time.
  void* handles[kMostDevices] = {};
  PlanCache<Plan> plans;
};

bool try_planned(IntSpan settings, Span<Operand> operands, const EngineRules& rules,
                 FunctionRef<void*(GraphBuilder&)> describe) {
  static State& state = *new State;  // Never destroyed: the library may be unloaded first.
  const std::lock_guard lock(state.mutex);
  void*& handle = state.handles[current_device().index];
  if (handle == nullptr) check_status(library().cudnnCreate(&handle));
  check_status(library().cudnnSetStream(handle, current_stream()));
  const Call call{handle, operands};
  bool has_run = false;
  Plan& plan = state.plans.find(key_of(settings, operands, rules), [&] {
    Plan made;
    GraphBuilder builder(operands, made.parts);
    EngineRules possible = rules;
    possible.is_timed = rules.is_timed && !is_capturing();
    try {
      choose_engine(made, builder.graph_of(describe(builder), handle), call, possible);
      has_run = !possible.is_timed;  // Or else the result is that of the last engine, and not the best.
    } catch (const Refusal& refusal) {
      made.fault = refusal.fault;
    }
    return made;
  });
  if (plan.execution.raw() == nullptr) {
    if (!plan.fault.empty()) throw Refusal{std::exchange(plan.fault, {})};
    return false;
  }
  if (!has_run) call.execute(plan.execution, Workspace(plan.workspace_bytes));
  return true;
}

}  // namespace

int64_t version() { return absence().empty() ? static_cast<int64_t>(library().cudnnGetVersion()) : 0; }

int data_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDNN_DATA_HALF;
    case DType::BFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::Float32: return CUDNN_DATA_FLOAT;
    case DType::Float64: return CUDNN_DATA_DOUBLE;
    default: fail_for_dtype("cudnn", dtype);
  }
}

Descriptor::Descriptor(int type) { check_status(library().cudnnBackendCreateDescriptor(type, &raw_)); }

Descriptor::~Descriptor() {
  if (raw_ != nullptr) library().cudnnBackendDestroyDescriptor(raw_);
}

Descriptor& Descriptor::set(int attribute, int type, const void* elements, int64_t count) {
  check_status(library().cudnnBackendSetAttribute(raw_, attribute, type, count, elements));
  return *this;
}

bool Descriptor::try_finish() {
  const int status = library().cudnnBackendFinalize(raw_);
  if (!is_unsupported(status)) check_status(status);
  return status == CUDNN_STATUS_SUCCESS;
}

void* Descriptor::finish() {
  check_status(library().cudnnBackendFinalize(raw_));
  return raw_;
}

void* GraphBuilder::add(Descriptor& descriptor) {
  descriptor.finish();
  return owned_.emplace_back(std::move(descriptor)).raw();
}

void* GraphBuilder::operand(int64_t index) {
  const Operand& operand = operands_[index];
  const int64_t alignment = operand.is_on_host ? itemsize(operand.dtype) : alignment_of(operand.data, kFullAlignment);
  return add(describe_tensor(index, operand.layout, operand.dtype, alignment)
                 .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, &operand.is_on_host));
}

void* GraphBuilder::intermediate(int64_t index, IntSpan sizes) {
  const bool is_virtual = true;
  return add(describe_tensor(index, Layout::packed(sizes), DType::Float32, kFullAlignment)
                 .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, &is_virtual));
}

void* GraphBuilder::graph_of(void* operation, void* handle) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (handle != nullptr)
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, static_cast<const void*>(&handle));
  return add(graph.set_descriptor(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation));
}

bool try_run(IntSpan settings, Span<Operand> operands, const EngineRules& rules,
             FunctionRef<void*(GraphBuilder&)> describe) {
  std::string fault = absence();
  try {
    if (fault.empty()) return try_planned(settings, operands, rules, describe);
  } catch (const Refusal& refusal) {
    fault = refusal.fault;
  }
  if (!fault.empty()) warn_once(format("cuDNN failed ({}), so a slower kernel takes its place", fault));
  return false;
}

}  // namespace rush::cuda::cudnn
