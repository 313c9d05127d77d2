// The GPU's part of Note [Deferred execution]: a fused group as one kernel, and a plan as a CUDA graph.
#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "rush/core/deferred_storage.h"
#include "rush/core/gpu_settings.h"
#include "rush/cuda/backend.h"
#include "rush/cuda/compiler.h"
#include "rush/cuda/graph.h"
#include "rush/cuda/map.h"
#include "rush/impl/cuda/copies.h"
#include "rush/ops/fused_group.h"

namespace rush::cuda {
namespace {

/// One shape in which several layouts of the same elements can be written. Each of its dimensions starts where one of
/// theirs does, counting elements from the innermost.
class CommonShape {
 public:
  explicit CommonShape(int64_t count) : starts_{1, count} {}

  /// False if the layout cuts across one that has been added, as [4, 6] does across [6, 4].
  bool add(const Layout& layout) {
    std::set<int64_t> starts = starts_;
    for (int64_t d = layout.dim() - 1, start = 1; d >= 0; --d) starts.insert(start *= layout.sizes[d]);
    const auto is_uneven = [](int64_t inner, int64_t outer) { return outer % inner != 0; };
    if (std::ranges::adjacent_find(starts, is_uneven) != starts.end()) return false;
    starts_ = std::move(starts);
    return true;
  }

  Dims sizes() const {
    Dims sizes;
    for (auto start = starts_.begin(); *start != *starts_.rbegin(); ++start)
      sizes.insert(0, *std::next(start) / *start);
    return sizes;
  }

 private:
  std::set<int64_t> starts_;
};

/// A tensor on whatever memory it is pointed at.
Tensor movable(const Layout& layout, DType dtype, Device device) {
  const Storage storage = StorageImpl::adopt(nullptr, layout.extent().end * itemsize(dtype), nullptr, nullptr, device);
  return Tensor::from_storage(storage, layout, dtype);
}

class FusedMap : public FusedKernel {
 public:
  explicit FusedMap(const FusedGroup& group) {
    CommonShape shape(group.count);
    std::vector<bool> fits;
    for (const FusedValue& value : group.values) fits.push_back(value.kind != Kind::Load || shape.add(value.layout));
    sizes_ = shape.sizes();

    // A store may overwrite what is loaded, so the stores come last.
    std::string statements;
    std::string stores;
    std::string reports = "false";
    for (size_t i = 0; i < group.values.size(); ++i) {
      const FusedValue& value = group.values[i];
      if (value.target < 0) continue;
      stores += format("    elements.template write<{}>(v{});\n", operands_.size(), i);
      operands_.push_back({Role::Store, value.target, movable(Layout::packed(sizes_), value.dtype, current_device())});
    }
    for (size_t i = 0; i < group.values.size(); ++i) {
      const FusedValue& value = group.values[i];
      std::string expression;
      if (value.kind == Kind::Convert) {
        expression = format("convert_lanes<{}>(v{})", type_name(value.dtype), value.operands[0]);
      } else if (value.kind == Kind::Apply) {
        const std::string formula =
            format("{}, {}", value.formula->name, type_name(group.values[value.operands[0]].dtype));
        reports += format(" || kMayFail<{}>", formula);
        for (const int operand : value.operands) expression += format(expression.empty() ? "v{}" : ", v{}", operand);
        expression = format("evaluate_lanes<{}, Access::kLanes>({})", formula, expression);
      } else {
        expression = format("elements.template read<{}, {}>()", add_input(value, fits[i]), type_name(value.dtype));
      }
      statements += format("    const auto v{} = {};\n", i, expression);
    }
    file_ = generated_file(
        "#include \"rush/cuda/device/map.cuh\"\nnamespace rush::cuda {\nstruct Fused {\n"
        "  static constexpr bool kReports = " +
        reports + ";\n  template <class Access>\n  static void run(const Access& elements) {\n" + statements + stores +
        "  }\n};\n}");
  }

  void run(Span<char*> addresses, Span<Scalar> numbers) override {
    Map map(sizes_);
    TensorList gathered;
    gathered.reserve(std::ssize(operands_));
    for (const Operand& operand : operands_) {
      if (operand.role == Role::Number) {
        alignas(16) char element[16];
        (operand.source >= 0 ? numbers[operand.source] : operand.constant).store(element, operand.dtype);
        map.add_constant(element, operand.dtype);
        continue;
      }
      const Tensor& tensor = operand.tensor;
      DeferredStorage::point_at(*tensor.storage(), addresses[operand.source]);
      if (operand.role == Role::Gather) {
        const Tensor packed = Tensor::allocate(tensor.sizes(), tensor.dtype(), tensor.device());
        copy_kernel(packed, tensor);
        map.add_input(gathered.emplace_back(packed.alias(Layout::packed(sizes_))));
      } else {
        operand.role == Role::Store ? map.add_output(tensor) : map.add_input(tensor);
      }
    }
    map.run_typed({"Fused"}, file_);
  }

 private:
  using Kind = FusedValue::Kind;
  /// A load that does not fit the common shape is gathered into packed memory first.
  enum class Role : uint8_t { Store, Load, Gather, Number };

  struct Operand {
    Role role;
    int source;
    Tensor tensor;
    DType dtype = DType::Float32;
    Scalar constant;
  };

  /// Returns its place among the operands.
  size_t add_input(const FusedValue& value, bool fits) {
    if (value.kind == Kind::Number) {
      const auto same = std::ranges::find_if(operands_, [&](const Operand& other) {
        return other.role == Role::Number && value.source >= 0 && other.source == value.source &&
               other.dtype == value.dtype;
      });
      if (same != operands_.end()) return same - operands_.begin();
      operands_.push_back({Role::Number, value.source, {}, value.dtype, value.constant});
    } else {
      const Layout layout = fits ? value.layout.try_view(sizes_).value() : value.layout;
      operands_.push_back(
          {fits ? Role::Load : Role::Gather, value.source, movable(layout, value.dtype, current_device())});
    }
    return operands_.size() - 1;
  }

  Dims sizes_;
  std::vector<Operand> operands_;
  const char* file_;
};

/// The plans that run on one stream do so one at a time, so their graphs can share their working memory.
struct CaptureSite {
  static CaptureSite of_current_stream() {
    static constinit std::mutex mutex;
    static auto* const sites = new std::map<std::pair<int, Stream>, CaptureSite>;
    const std::lock_guard lock(mutex);
    CaptureSite& site = (*sites)[{current_device().index, current_stream()}];
    if (site.stream == nullptr) site = {create_stream(current_device().index, 0), new_pool()};
    return site;
  }

  Stream stream;
  PoolId pool;
};

/// A key is captured when it comes a second time. By then its kernels are loaded, and it is likely to come again.
class GraphReplayer : public Replayer {
 public:
  void run(IntSpan plan_key, FunctionRef<void()> launch) override {
    if (!can_capture_ || Graph::is_any_being_captured()) return launch();
    std::vector<int64_t> key(plan_key.begin(), plan_key.end());
    key.push_back(reinterpret_cast<intptr_t>(current_stream()));
    const auto settings = std::bit_cast<std::array<bool, sizeof(GpuSettings)>>(gpu_settings);
    key.insert(key.end(), settings.begin(), settings.end());

    const auto found = std::ranges::find(runs_, key, &Run::key);
    if (found == runs_.end()) {
      if (runs_.size() == kMostRuns) runs_.erase(runs_.begin());
      runs_.push_back({std::move(key), nullptr});
      return launch();
    }
    std::rotate(found, found + 1, runs_.end());
    std::unique_ptr<Graph>& graph = runs_.back().graph;
    if (!graph) graph = capture(launch);
    graph ? graph->replay() : launch();
  }

 private:
  static constexpr size_t kMostRuns = 8;

  struct Run {
    std::vector<int64_t> key;
    std::unique_ptr<Graph> graph;
  };

  /// Null if a kernel must wait for the device, or if the graph has no room for its working memory.
  std::unique_ptr<Graph> capture(FunctionRef<void()> launch) {
    const CaptureSite site = CaptureSite::of_current_stream();
    const StreamScope on_site(site.stream);
    auto graph = std::make_unique<Graph>();
    try {
      graph->begin_capture(site.pool);
      launch();
      graph->end_capture();
      return graph;
    } catch (const Error&) {
      can_capture_ = false;
      return nullptr;
    }
  }

  std::vector<Run> runs_;  // The latest last.
  bool can_capture_ = true;
};

}  // namespace

constexpr GpuExecutor kExecutor = {
    {evaluate_formula, copy_kernel,
     [](const FusedGroup& group) -> std::unique_ptr<FusedKernel> { return std::make_unique<FusedMap>(group); }},
    fill_later,
    [](Device device) -> void* { return current_stream(device.index); },
    [](Device device, void* stream, FunctionRef<void()> body) {
      const DeviceScope on_device(device.index);
      const StreamScope on_stream(static_cast<Stream>(stream));
      const ScopedValue<const char*> unnamed(running_operator, nullptr);
      body();
    },
    []() -> std::unique_ptr<Replayer> { return std::make_unique<GraphReplayer>(); },
};

}  // namespace rush::cuda
